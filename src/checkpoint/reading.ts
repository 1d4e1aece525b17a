// Taking a logical tensor into an engine, or out as values, a slab at a time.

import { Engine } from "../core/engine.ts";
import { importSlabs } from "../core/import-slabs.ts";
import type { Parts } from "../core/parts.ts";
import { Tensor } from "../core/tensor.ts";
import { type Allocate, allocateNew } from "./containers/stored.ts";
import { readBare } from "./layouts/bare.ts";
import { type Codes, extentOf, type Logical, type Rows, slabsOf } from "./layouts/logical.ts";

/** Buffers that one slab after another uses. New ones would cost a page fault for every 4 KB. */
export class Scratch {
  #buffer = new Uint8Array(0);
  #used = 0;

  /** All that the last such function gave out may now be written over. */
  renew(): Allocate {
    if (this.#used > this.#buffer.length) this.#buffer = new Uint8Array(Math.ceil(1.25 * this.#used));
    this.#used = 0;
    return (bytes) => {
      const start = this.#used;
      this.#used += 8 * Math.ceil(bytes / 8);
      return this.#used > this.#buffer.length ? allocateNew(bytes) : this.#buffer.subarray(start, start + bytes);
    };
  }
}

/** Pairs that no tensor is using. Few are kept, and the collector may take them. */
const spareScratch: WeakRef<Scratch[]>[] = [];

/** Yields what `read` gives for each slab, and reads the next meanwhile. Each result lasts until the next is asked for. */
export async function* readAhead<Result>(
  slabs: readonly Rows[],
  read: (rows: Rows, allocate: Allocate) => Promise<Result>,
): AsyncGenerator<[Rows, Result]> {
  const scratch = spareScratch.pop()?.deref() ?? [new Scratch(), new Scratch()];
  const start = (index: number): Promise<Result> | undefined => {
    const reading = slabs[index] && read(slabs[index], scratch[index % 2].renew());
    // It is awaited later, or never.
    reading?.catch(() => {});
    return reading;
  };
  for (let index = 0, next = start(0); next; index++) {
    const result = await next;
    next = start(index + 1);
    yield [slabs[index], result];
  }
  // Only here is it certain that no read is under way.
  spareScratch.push(new WeakRef(scratch));
}

/** The slabs of a tensor's own codes. */
export function storedSlabs(logical: Logical, rowStep = 1): AsyncGenerator<[Rows, Parts]> {
  return readAhead(slabsOf(logical, rowStep), (logical.codes as Codes).parts);
}

export async function loadTensor(
  engine: Engine,
  head: Pick<Parts, "format" | "shape" | "block">,
  slabs: AsyncIterable<[Rows, Parts]>,
): Promise<Tensor> {
  return new Tensor(...(await importSlabs(Engine.runtimeOf(engine), head, slabs)));
}

/** Writes the values of some rows to `out`. They may begin anywhere. */
export async function readValues(
  engine: Engine,
  logical: Logical,
  range: Rows,
  out: Float32Array,
  allocate?: Allocate,
): Promise<void> {
  const { rows, columns } = extentOf(logical.shape);
  if (logical.isBare)
    return readBare(engine, logical.stored[0], (range.matrix * rows + range.begin) * columns, out, allocate);
  const codes = logical.codes as Codes;
  const skipped = range.begin % codes.rowStep;
  const tensor = engine.fromParts(await codes.parts({ ...range, begin: range.begin - skipped }, allocate));
  tensor.dequantize({ rows: [skipped, tensor.shape[0]], out });
  tensor.dispose();
}

/** The same for rows `first` on of the whole tensor, counted through a stack. */
export async function readRowsInto(engine: Engine, logical: Logical, first: number, out: Float32Array): Promise<void> {
  const { rows, columns } = extentOf(logical.shape);
  const last = first + out.length / columns;
  const wanted = slabsOf(logical)
    .map(({ matrix, begin, end }) => ({
      matrix,
      begin: Math.max(begin, first - matrix * rows),
      end: Math.min(end, last - matrix * rows),
    }))
    .filter(({ begin, end }) => begin < end);
  const placeOf = (matrix: number, row: number): number => (matrix * rows + row - first) * columns;
  const reading = readAhead(wanted, (range, allocate) =>
    readValues(
      engine,
      logical,
      range,
      out.subarray(placeOf(range.matrix, range.begin), placeOf(range.matrix, range.end)),
      allocate,
    ),
  );
  for await (const _ of reading);
}
