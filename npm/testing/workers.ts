import { sleep } from "./sleep.ts";

/** A fixed number of workers and the queue before them, which is served in order of arrival. */
export class Workers {
  #size = Infinity;
  #busy = 0;
  readonly #queue = new Set<() => void>();

  get queued(): number {
    return this.#queue.size;
  }

  /** Those that are at work finish, even if they are now too many. */
  resize(size: number): void {
    this.#size = size;
    this.#serve();
  }

  /** Whether a worker came free within `timeout`. It is then taken until `release()`. */
  take(timeout: number): Promise<boolean> {
    return new Promise((resolve) => {
      const served = new AbortController();
      const turn = () => {
        served.abort();
        resolve(true);
      };
      this.#queue.add(turn);
      this.#serve();
      sleep(timeout, served.signal).then(
        () => resolve(!this.#queue.delete(turn)),
        () => {},
      );
    });
  }

  release(): void {
    this.#busy--;
    this.#serve();
  }

  #serve(): void {
    for (const turn of this.#queue) {
      if (this.#busy >= this.#size) return;
      this.#queue.delete(turn);
      this.#busy++;
      turn();
    }
  }
}
