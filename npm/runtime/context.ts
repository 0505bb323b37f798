// Async contexts, where the runtime has them.

/** The async context of a submitter, which its attempts run in. */
export interface Context {
  /** On Workers it runs later, and gives nothing. */
  runInAsyncScope<This, Argument, Result>(
    action: (this: This, argument: Argument) => Result,
    self: This,
    argument?: Argument,
  ): Result | undefined;
}

export interface Storage<Value> {
  getStore(): Value | undefined;
  enterWith(value: Value): void;
  disable(): void;
  run<Argument, Result>(value: Value, action: (it: Argument) => Result, it: Argument): Result;
}

interface AsyncHooks {
  AsyncResource: new (type: string) => Context;
  AsyncLocalStorage: {
    new <Value>(): Storage<Value>;
    snapshot(): <Result>(action: () => Result) => Result;
  };
}

interface Globals extends Partial<AsyncHooks> {
  EdgeRuntime?: string;
  process?: { getBuiltinModule?(name: string): AsyncHooks | undefined };
}

const globals = globalThis as Globals;

/** Asked for rather than imported, so that the same code loads where there is no such module. */
const hooks = globals.EdgeRuntime
  ? edgeHooks(globals)
  : globals.process?.getBuiltinModule?.("node:async_hooks");

export const hasAsyncContext = hooks !== undefined;

export function newStorage<Value>(): Storage<Value> | undefined {
  return hooks && new hooks.AsyncLocalStorage();
}

/**
 * Whether leaving a context undoes an `enterWith` made in it, as from Node 24 on. That then does
 * what `run` does at half the cost, as `run` copies the context a second time to restore it.
 */
export function forgetsOnLeaving(): boolean {
  const [probe, context] = [newStorage<true>()!, currentContext()!];
  try {
    within(context, () => probe.enterWith(true), undefined);
    const isForgotten = !probe.getStore() && !context.runInAsyncScope(probe.getStore, probe);
    // On earlier versions of Node every promise would go on paying for it.
    probe.disable();
    return isForgotten;
  } catch {
    // Workers have neither method.
    return false;
  }
}

export function currentContext(): Context | undefined {
  return hooks && new hooks.AsyncResource("paceline");
}

export function within<This>(
  context: Context | undefined,
  action: (this: This) => void,
  self: This,
): void {
  if (context) context.runInAsyncScope(action, self);
  else action.call(self);
}

/** In the edge runtime of Next.js `getBuiltinModule` throws, but the storage class is a global. */
function edgeHooks({ AsyncLocalStorage }: Globals): AsyncHooks | undefined {
  return (
    AsyncLocalStorage && {
      AsyncLocalStorage,
      AsyncResource: class {
        private readonly enter = AsyncLocalStorage!.snapshot();

        runInAsyncScope: Context["runInAsyncScope"] = (action, self, argument) =>
          this.enter(() => action.call(self, argument!));
      },
    }
  );
}
