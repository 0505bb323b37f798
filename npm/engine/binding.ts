// Loads the core and crosses into it. Only this folder and the generated code know the wire.

/** The surface of the Rust core, the same for the addon and for wasm. */
export interface Binding {
  readonly backend: "native" | "wasm";
  /** The shared buffer. Ask again after any other call: wasm memory moves when it grows. */
  words(): Float64Array;
  /** Queues text for the next exchange. */
  pushText(text: string): void;
  /** The next text of the last reply. */
  takeText(): string;
  /** Has the core read a request from the buffer and overwrite it with the reply. A panic throws. */
  exchange(): void;
}

let load: (() => Binding) | undefined;
let loaded: Binding | undefined;

/** Each runtime's entry says how to load the core. Nothing is loaded before first use. */
export function provideBinding(loader: () => Binding): void {
  load = loader;
}

/** For use only if no entry provides another, whichever is imported first. */
export function provideFallbackBinding(loader: () => Binding): void {
  load ??= loader;
}

export function binding(): Binding {
  return (loaded ??= load!());
}

/** Which build of the core is in use. */
export function backend(): "native" | "wasm" {
  return binding().backend;
}
