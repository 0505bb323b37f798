/** Values under small ids that are used again, so that the core can keep its side in an array. */
export class Ids<Value> {
  readonly values: (Value | undefined)[] = [];
  private readonly free: number[] = [];

  get size(): number {
    return this.values.length - this.free.length;
  }

  *[Symbol.iterator](): Iterator<Value> {
    for (const value of this.values) if (value !== undefined) yield value;
  }

  add(value: Value): number {
    const id = this.free.pop() ?? this.values.length;
    this.values[id] = value;
    return id;
  }

  remove(id: number): void {
    this.values[id] = undefined;
    this.free.push(id);
  }
}
