// Running a checked product: staging its arrays, and taking each slab of rows through the kernels.

import { Frame } from "../runtime/frame.ts";
import { BLOCK, type Product, writeRows } from "../runtime/generated.ts";
import { inPieces, type Steps } from "../runtime/steps.ts";
import { Window } from "../runtime/window.ts";
import type { Values } from "./arguments.ts";
import type { MatrixLayout } from "./layout.ts";
import { TILE_ROWS } from "./method.ts";
import { type Operation, recordFor, runPasses } from "./passes.ts";
import { StoredMatrix } from "./storage.ts";

export interface ProductRequest extends Operation {
  readonly x: Values | StoredMatrix;
  readonly bias: Values | undefined;
  readonly out: Values;
  /** Whether `out` is new, and so has pages that the system has yet to provide. */
  readonly isOutFresh: boolean;
}

/** The working memory that a slab aims at. `TILE_ROWS` long rows may take all that the arena allows. */
const SLAB_BYTES = 2 ** 22;
const PAGE_BYTES = 4096;
/** Values of a new `out` whose pages the caller can fetch in a few milliseconds. */
const MOST_ASYNC_TOUCHED = 2 ** 21;

function slabRows(m: number, { rows, blocks }: MatrixLayout, mostBytes: number): number {
  const rowBytes = 4 * rows + 10 * blocks * BLOCK;
  const [usual, most] = [SLAB_BYTES, mostBytes].map((bytes) => Math.floor(bytes / rowBytes));
  const limit = Math.max(1, Math.min(most, TILE_ROWS * Math.max(1, Math.floor(usual / TILE_ROWS))));
  if (m <= limit) return m;
  const even = Math.ceil(m / Math.ceil(m / limit));
  return Math.min(limit, 4 * Math.ceil(even / 4));
}

/** Returns the address of a copy in binary32. */
function* stageBias(frame: Frame, bias: Values): Steps<number> {
  const { arena } = frame;
  if (bias.BYTES_PER_ELEMENT === 4) {
    const window = new Window(frame, bias, bias.byteLength).moveTo(0, bias.byteLength);
    yield* window.fill();
    return window.address;
  }
  const address = frame.reserve(4 * bias.length);
  yield* inPieces(bias.length, 4, (begin, end) => {
    for (let index = begin; index < end; index++) arena.words[address / 4 + index] = bias[index] << 16;
  });
  return address;
}

/** Selects rows `first` to `end` of the array in a window, and returns the address of their `Rows` record. */
function stageRows(
  frame: Frame,
  window: Window,
  valueBytes: number,
  columns: number,
  first: number,
  end: number,
): number {
  const rowBytes = columns * valueBytes;
  const { address } = window.moveTo(first * rowBytes, end * rowBytes);
  return frame.put(writeRows, { origin: address, rowBytes, blockBytes: BLOCK * valueBytes });
}

function touchPages(out: Values, begin: number, end: number): void {
  for (let index = begin; index < end; index += PAGE_BYTES / out.BYTES_PER_ELEMENT) out[index] = 0;
}

/** Up to `slab` rows of the product, from row `first` on. */
function* runSlab(frame: Frame, record: Product, request: ProductRequest, slab: number, first: number): Steps {
  const { x, m, weights, out } = request;
  const { rows: n, columns: k } = weights.layout;
  const end = Math.min(m, first + slab);
  if (x instanceof StoredMatrix) {
    record.firstCodedRow = first;
  } else {
    const input = new Window(frame, x, slab * k * x.BYTES_PER_ELEMENT);
    record.values = stageRows(frame, input, x.BYTES_PER_ELEMENT, k, first, end);
    yield* input.fill();
  }
  const output = new Window(frame, out, slab * n * out.BYTES_PER_ELEMENT);
  record.y = stageRows(frame, output, out.BYTES_PER_ELEMENT, n, first, end);

  // Page faults would otherwise fall in the copy at the end, while the workers have nothing to do.
  const touchesEarly =
    request.isOutFresh && weights.storage.runtime.pool.threads > 1 && out.byteLength > 16 * PAGE_BYTES;
  const touchedEnd = request.isAsync ? Math.min(end * n, first * n + MOST_ASYNC_TOUCHED) : end * n;
  const meanwhile = touchesEarly ? () => touchPages(out, first * n, touchedEnd) : undefined;
  yield* runPasses(() => frame.nextInner(), record, request, end - first, meanwhile);
  yield* output.drain();
}

function* runSlabs(whole: Frame, request: ProductRequest): Steps {
  const { x, m, weights, bias } = request;
  if (m === 0) return;
  const record = yield* recordFor(whole, request, x instanceof StoredMatrix);
  if (x instanceof StoredMatrix) record.coded = yield* x.bringTo(whole);
  if (bias) record.bias = yield* stageBias(whole, bias);
  const slab = slabRows(m, weights.layout, whole.arena.slabBytes);
  for (let first = 0; first < m; first += slab) yield* runSlab(whole.nextInner(), record, request, slab, first);
}

export function product(request: ProductRequest): Steps {
  return Frame.with(request.weights.storage.arena, (whole) => runSlabs(whole, request));
}
