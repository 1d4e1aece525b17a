/** Gathers ‖got − want‖ / ‖want‖ over any number of values. */
export class RelativeError {
  #error = 0;
  #size = 0;

  add(got: ArrayLike<number>, want: ArrayLike<number>): this {
    let error = 0;
    let size = 0;
    for (let i = 0; i < want.length; i++) {
      const difference = got[i] - want[i];
      error += difference * difference;
      size += want[i] * want[i];
    }
    this.#error += error;
    this.#size += size;
    return this;
  }

  get value(): number {
    return this.#error === 0 ? 0 : Math.sqrt(this.#error / this.#size);
  }
}
