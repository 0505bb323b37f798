// However many calls share a signal, it has one listener while any of them is live, then none.

export interface Watcher {
  onAbort(signal: AbortSignal): void;
}

const watchers = new WeakMap<AbortSignal, Set<Watcher>>();

/** Tells `watcher` at once if one of the signals has aborted already. */
export function watch(signals: readonly AbortSignal[], watcher: Watcher): void {
  for (const signal of signals) {
    if (signal.aborted) return watcher.onAbort(signal);
    let set = watchers.get(signal);
    if (!set) {
      watchers.set(signal, (set = new Set()));
      signal.addEventListener("abort", onAbort);
    }
    set.add(watcher);
  }
}

export function unwatch(signals: readonly AbortSignal[], watcher: Watcher): void {
  for (const signal of signals) {
    const set = watchers.get(signal);
    if (!set?.delete(watcher) || set.size > 0) continue;
    watchers.delete(signal);
    signal.removeEventListener("abort", onAbort);
  }
}

/** Aborting a task aborts its children. They wait their turn here, so that no chain is too deep. */
const aborted: AbortSignal[] = [];

function onAbort(this: AbortSignal): void {
  if (aborted.push(this) > 1) return;
  for (const signal of aborted) {
    for (const watcher of watchers.get(signal) ?? []) watcher.onAbort(signal);
  }
  aborted.length = 0;
}

/** `work`, unless one of the signals aborts first. */
export function untilAborted<Value>(
  work: Promise<Value>,
  signals: readonly AbortSignal[],
): Promise<Value> {
  return new Promise((resolve, reject) => {
    const watcher: Watcher = {
      onAbort(signal) {
        unwatch(signals, watcher);
        reject(signal.reason);
      },
    };
    watch(signals, watcher);
    work.finally(() => unwatch(signals, watcher)).then(resolve, reject);
  });
}
