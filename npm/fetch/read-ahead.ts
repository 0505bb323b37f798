// How much of each response body may wait in memory for its reader. The total is for all limiters,
// as they share the memory too: on Workers, 128 MB.

const MIB = 1024 * 1024;

const MOST_FOR_ONE = 16 * MIB;
/** A body's first bytes are not counted, so that large downloads do not hold up small answers. */
const SMALL = 64 * 1024;
/** Past this, only those first bytes are read ahead. */
const MOST_FOR_ALL = 48 * MIB;
/** A read cannot be stopped short, so each body goes over by up to a chunk. Past this, none is read. */
const MOST_WITH_OVERSHOOT = 64 * MIB;

let total = 0;

/** One body's part of the total. */
export class ReadAhead {
  weight = 0;

  get isFull(): boolean {
    const most = total < MOST_FOR_ALL ? MOST_FOR_ONE : total < MOST_WITH_OVERSHOOT ? SMALL : 0;
    return this.weight >= most;
  }

  /** Of a full one: it would have room, but for the others. */
  get isCrowdedOut(): boolean {
    return this.weight < MOST_FOR_ONE;
  }

  get isCounted(): boolean {
    return this.weight > SMALL;
  }

  set(weight: number): void {
    total += Math.max(weight, SMALL) - Math.max(this.weight, SMALL);
    this.weight = weight;
  }
}
