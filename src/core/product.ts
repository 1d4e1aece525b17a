// Running a checked product: staging its arrays, and taking each slab of rows through the kernels.

import { Frame } from "../runtime/frame.ts";
import { BLOCK, PANEL, writeRows } from "../runtime/generated.ts";
import { inPieces, type Steps } from "../runtime/steps.ts";
import { Window } from "../runtime/window.ts";
import type { Values } from "./arguments.ts";
import type { MatrixLayout } from "./layout.ts";
import { hasNoPanel, TILE_ROWS } from "./method.ts";
import { type Operation, recordFor, runPasses } from "./passes.ts";
import { StoredMatrix } from "./storage.ts";

export interface ProductRequest extends Operation {
  readonly x: Values | StoredMatrix;
  readonly bias: Values | undefined;
  readonly out: Values;
  /** Whether `out` is new, and so has pages that the system has yet to provide. */
  readonly isOutFresh: boolean;
}

/** The working memory that a slab aims at. A few long rows may take all that the arena allows. */
const SLAB_BYTES = 2 ** 22;
/** Weights with a side shorter than this spend more on moving `x` or `y` than on being decoded for more slabs. */
const NARROW = 256;
const NARROW_SLAB_ROWS = 48;
const PAGE_BYTES = 4096;
/** Of the caller's chores, the pieces that an async call does beside a job. */
const MOST_ASYNC_PIECES = 8;

/** Working memory for each row of `x`. One that is rounded to a format fills whole tiles, of eight blocks. */
function rowBytesFor(layout: MatrixLayout): number {
  const blocks = hasNoPanel(layout) ? Math.max(layout.blocks, PANEL / 2) : layout.blocks;
  return 4 * layout.rows + 10 * blocks * BLOCK;
}

/** Enough rows that decoding the weights again for each slab costs little. */
function leastSlabRows(layout: MatrixLayout): number {
  if (hasNoPanel(layout)) return 2 + 2 * layout.rows;
  return Math.min(layout.rows, layout.columns) < NARROW ? NARROW_SLAB_ROWS : TILE_ROWS;
}

function slabRows(m: number, layout: MatrixLayout, mostBytes: number): number {
  const [usual, most] = [SLAB_BYTES, mostBytes].map((bytes) => Math.floor(bytes / rowBytesFor(layout)));
  const unit = leastSlabRows(layout);
  const limit = Math.max(1, Math.min(most, unit * Math.max(1, Math.floor(usual / unit))));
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

/** `m` rows as slabs of `rows`, which take turns in `copies` windows. */
interface Slicing {
  readonly m: number;
  readonly rows: number;
  readonly copies: number;
}

/** One of the caller's arrays, so sliced. */
class Slabs {
  readonly #windows: Window[] = [];
  readonly #array: Values;
  readonly #rowBytes: number;
  readonly #bytes: number;
  /** The array's own length drops to 0 if it is transferred away, which must be an error. */
  readonly #end: number;

  constructor(frame: Frame, array: Values, columns: number, { m, rows, copies }: Slicing) {
    this.#array = array;
    this.#rowBytes = columns * array.BYTES_PER_ELEMENT;
    this.#bytes = rows * this.#rowBytes;
    this.#end = m * this.#rowBytes;
    for (let copy = 0; copy < copies; copy++) this.#windows.push(new Window(frame, array, this.#bytes));
  }

  windowOn(slab: number): Window {
    const end = Math.min(this.#end, (slab + 1) * this.#bytes);
    return this.#windows[slab % this.#windows.length].moveTo(slab * this.#bytes, end);
  }

  /** Returns the address of a slab's `Rows` record. */
  describe(frame: Frame, slab: number): number {
    const blockBytes = BLOCK * this.#array.BYTES_PER_ELEMENT;
    return frame.put(writeRows, { origin: this.windowOn(slab).address, rowBytes: this.#rowBytes, blockBytes });
  }
}

function touchPages(out: Values, first: number): Steps {
  return inPieces(out.length - first, out.BYTES_PER_ELEMENT, (begin, end) => {
    for (let index = begin; index < end; index += PAGE_BYTES / out.BYTES_PER_ELEMENT) out[first + index] = 0;
  });
}

/** Does up to `pieces` of steps that have no jobs. The rest can be run later. */
function advance(chores: Steps, pieces: number): void {
  for (let piece = 0; piece < pieces; piece++) if (chores.next().done) return;
}

function* runSlabs(whole: Frame, request: ProductRequest): Steps {
  const { x, m, weights, bias, out } = request;
  if (m === 0) return;
  const { layout } = weights;
  const record = yield* recordFor(whole, request, x instanceof StoredMatrix);
  if (x instanceof StoredMatrix) record.coded = yield* x.bringTo(whole);
  if (bias) record.bias = yield* stageBias(whole, bias);

  const { slabBytes } = whole.arena;
  const rows = slabRows(m, layout, slabBytes);
  const last = Math.ceil(m / rows) - 1;
  const hasWorkers = weights.storage.runtime.pool.threads > 1;
  // While the workers multiply one slab, the caller copies the one before it out and the one after it in.
  const overlaps = hasWorkers && last > 0 && 2 * rows * rowBytesFor(layout) <= slabBytes;
  const slicing = { m, rows, copies: overlaps ? 2 : 1 };
  const input = x instanceof StoredMatrix ? undefined : new Slabs(whole, x, layout.columns, slicing);
  const output = new Slabs(whole, out, layout.rows, slicing);
  // Page faults would otherwise fall in a copy that the workers wait for.
  const touchesEarly = hasWorkers && request.isOutFresh && out.byteLength > 16 * PAGE_BYTES;

  function* choresBeside(slab: number): Steps {
    if (overlaps && slab > 0) yield* output.windowOn(slab - 1).drain();
    if (overlaps && slab < last && input) yield* input.windowOn(slab + 1).fill();
    else if (touchesEarly && slab === last) yield* touchPages(out, slab * rows * layout.rows);
  }

  for (let slab = 0; slab <= last; slab++) {
    const frame = whole.nextInner();
    if (input && (slab === 0 || !overlaps)) yield* input.windowOn(slab).fill();
    if (input) record.values = input.describe(frame, slab);
    else record.firstCodedRow = slab * rows;
    record.y = output.describe(frame, slab);
    const chores = overlaps || touchesEarly ? choresBeside(slab) : undefined;
    const meanwhile = chores && (() => advance(chores, request.isAsync ? MOST_ASYNC_PIECES : Infinity));
    yield* runPasses(() => frame.nextInner(), record, request, Math.min(rows, m - slab * rows), meanwhile);
    if (chores) yield* chores;
    if (slab === last || !overlaps) yield* output.windowOn(slab).drain();
  }
}

export function product(request: ProductRequest): Steps {
  return Frame.with(request.weights.storage.arena, (whole) => runSlabs(whole, request));
}
