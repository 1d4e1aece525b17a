interface Gap {
  start: number;
  end: number;
}

/** First-fit allocation of address ranges. Neighbouring gaps are joined. */
export class FreeList {
  /** In address order. */
  readonly #gaps: Gap[];

  constructor(start: number, end: number) {
    this.#gaps = [{ start, end }];
  }

  /** The lowest free range of `bytes` that ends by `limit`. */
  take(bytes: number, limit: number): number | undefined {
    const index = this.#gaps.findIndex((gap) => gap.start + bytes <= Math.min(gap.end, limit));
    if (index < 0) return undefined;
    const gap = this.#gaps[index];
    gap.start += bytes;
    const address = gap.start - bytes;
    if (gap.start === gap.end) this.#gaps.splice(index, 1);
    return address;
  }

  give(address: number, bytes: number): void {
    const gaps = this.#gaps;
    let index = 0;
    for (let above = gaps.length; index < above; ) {
      const middle = (index + above) >> 1;
      if (gaps[middle].start < address) index = middle + 1;
      else above = middle;
    }
    const freed = { start: address, end: address + bytes };
    if (gaps[index]?.start === freed.end) freed.end = gaps.splice(index, 1)[0].end;
    if (index > 0 && gaps[index - 1].end === freed.start) gaps[index - 1].end = freed.end;
    else gaps.splice(index, 0, freed);
  }
}
