import type { Attempt } from "./attempt.ts";
import type { Context } from "./host.ts";

interface AsyncHooks {
  AsyncResource: new (type: string) => Context;
  AsyncLocalStorage: {
    new (): {
      getStore(): Attempt | undefined;
      run<Result>(store: Attempt, action: (attempt: Attempt) => Result, attempt: Attempt): Result;
    };
    snapshot(): (action: () => void) => void;
  };
}

interface Globals extends Partial<AsyncHooks> {
  EdgeRuntime?: string;
  process?: { getBuiltinModule?(name: string): AsyncHooks | undefined };
}

const globals = globalThis as Globals;

/** Asked for rather than imported, so that the same code loads where there is no such module. */
export const hooks = globals.EdgeRuntime
  ? edgeHooks(globals)
  : globals.process?.getBuiltinModule?.("node:async_hooks");

/** In the edge runtime of Next.js `getBuiltinModule` throws, but the storage class is a global. */
function edgeHooks({ AsyncLocalStorage }: Globals): AsyncHooks | undefined {
  return (
    AsyncLocalStorage && {
      AsyncLocalStorage,
      AsyncResource: class {
        private readonly enter = AsyncLocalStorage!.snapshot();

        runInAsyncScope<This>(action: (this: This) => void, self: This): void {
          this.enter(() => action.call(self));
        }
      },
    }
  );
}
