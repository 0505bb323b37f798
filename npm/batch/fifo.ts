/** A queue whose `shift` takes constant time however long it is, which an array's does not. */
export class Fifo<Value> {
  private values: (Value | undefined)[] = [];
  private head = 0;
  size = 0;

  push(value: Value): void {
    this.values[this.head + this.size++] = value;
  }

  /** Takes out the value that is `position` from the front, in time that grows with the queue. */
  removeAt(position: number): Value {
    this.size--;
    return this.values.splice(this.head + position, 1)[0]!;
  }

  /** Brings a value to the front, and leaves the one that was there in its place. */
  swapWithFront(position: number): void {
    const { values, head } = this;
    [values[head], values[head + position]] = [values[head + position], values[head]];
  }

  /** The queue must not be empty. */
  shift(): Value {
    const value = this.values[this.head]!;
    this.values[this.head++] = undefined;
    if (--this.size === 0) this.head = 0;
    else if (this.head > this.size + 1024) {
      this.values = this.values.slice(this.head, this.head + this.size);
      this.head = 0;
    }
    return value;
  }
}
