// Running a checked product: staging its arrays, and taking each slab of rows through the kernels.

import type { Format } from "../formats/formats.ts";
import { Frame } from "../runtime/frame.ts";
import {
  BLOCK,
  Encoding,
  OUTLIER_BYTES,
  PANEL,
  type Product,
  REPORT_BYTES,
  Rounding,
  writeMatrix,
  writeProduct,
  writeRows,
} from "../runtime/generated.ts";
import { inPieces, type Job, type Steps, VALUE_WORK } from "../runtime/steps.ts";
import type { KernelName } from "../runtime/tiles.ts";
import { Window } from "../runtime/window.ts";
import type { Values } from "./arguments.ts";
import { MatrixLayout } from "./layout.ts";
import {
  careFor,
  chooseMethod,
  chooseTiling,
  EXACT,
  type Method,
  normBlocksFor,
  operandBytes,
  roundingFor,
  TILE_ROWS,
  type Tiling,
  type Treatment,
} from "./method.ts";
import { defaultRule } from "./recipe.ts";
import { StoredMatrix } from "./storage.ts";
import { walk } from "./walk.ts";

export interface ProductRequest {
  readonly x: Values | StoredMatrix;
  readonly m: number;
  readonly weights: StoredMatrix;
  readonly treatment: Treatment;
  readonly bias: Values | undefined;
  readonly out: Values;
  /** Whether `out` is new, and so has pages that the system has yet to provide. */
  readonly isOutFresh: boolean;
  readonly isAsync: boolean;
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

/** The rows that do not fill a panel are stored apart. Returns the record of a panel made of them. */
function* gatherLastPanel(frame: Frame, weights: StoredMatrix, record: number): Steps<number> {
  const { format, block, rows, columns, blocks, hasGrid } = weights.layout;
  const leftOver = rows % PANEL;
  const layout = new MatrixLayout(format, block, { rows: PANEL, columns, blocks });
  const bytes = hasGrid ? layout.scalesOffset : layout.codeBytes;
  const elements = frame.reserve(bytes);
  yield* inPieces(bytes, 1, (begin, end) => frame.arena.bytes.fill(0, elements + begin, elements + end));
  const whole = weights.layout.record(frame.arena, weights.address, weights.tensorScale);
  const scales = hasGrid ? whole.scales : elements + layout.scalesOffset;
  const matrix = frame.put(writeMatrix, { ...whole, rows: PANEL, elements, scales, firstRow: rows - leftOver });
  const argument = (rows - leftOver) * blocks;
  const { pool } = weights.storage.runtime;
  yield* walk(pool, frame, {
    kernel: "copyBlocks",
    matrix,
    otherMatrix: record,
    first: 0,
    end: leftOver * blocks,
    argument,
  });
  return matrix;
}

/** Where the caller chooses the blocks, a row has one scale, or one for every 128 values if the weights have tiles. */
function roundedRowLayout(format: Format, { block, columns, blocks }: MatrixLayout): MatrixLayout {
  const chosen = typeof block === "object" ? ([1, 128] as const) : "row";
  return new MatrixLayout(format, format.scaling === "f32" ? chosen : undefined, { rows: 1, columns, blocks });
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

/** A record with the fields that follow from the request. The others are set for the product, each slab and each pass. */
function recordFor(frame: Frame, { x, weights, treatment }: ProductRequest): Product {
  return {
    weights: weights.describe(frame),
    lastPanel: 0,
    columnNorms: weights.address + weights.layout.codeBytes,
    coded: 0,
    codedBytes: 0,
    rounding: roundingFor(treatment, x instanceof StoredMatrix, weights),
    care: careFor(weights),
    rule: typeof treatment === "string" ? 0 : defaultRule(treatment),
    bias: 0,
    values: 0,
    firstCodedRow: 0,
    y: 0,
    rowList: 0,
    count: 0,
    encoding: 0,
    arithmetic: 0,
    group: 0,
    planes: 0,
    direct: 0,
    lifts: 0,
    checksPairs: 0,
    operands: 0,
    operandBytes: 0,
    reports: 0,
    reportBytes: 0,
    maxOutliers: 0,
    prepareRows: 0,
    tileRows: 0,
    tilesAcross: 0,
    normBlocks: normBlocksFor(weights.layout),
  };
}

/** Reserves the memory of a pass over the listed rows, and returns the address of its record. */
function describePass(
  frame: Frame,
  record: Product,
  { weights, treatment }: ProductRequest,
  method: Method,
  tiling: Tiling,
  rows: number[],
): number {
  const { blocks } = weights.layout;
  const hasOutliers = method.encoding === Encoding.Int16;
  record.count = rows.length;
  record.rowList = frame.reserve(4 * rows.length);
  record.encoding = method.encoding;
  record.arithmetic = method.arithmetic;
  record.group = method.group;
  record.planes = method.planes;
  record.direct = Number(method.direct);
  record.checksPairs = Number(method.checksPairs);
  record.lifts = Number(method.lifts);
  if (record.rounding === Rounding.Format) {
    const layout = roundedRowLayout(treatment as Format, weights.layout);
    record.coded = layout.describe(frame, frame.reserve(tiling.prepareTiles * layout.bytes), 1);
    record.codedBytes = layout.bytes;
  }
  record.operandBytes = operandBytes(method, blocks);
  // Operand rows may be interleaved in fours.
  record.operands = frame.reserve(4 * Math.ceil((rows.length * method.planes) / 4) * record.operandBytes);
  // With more outliers than this, the whole row is faster in binary32.
  record.maxOutliers = hasOutliers ? Math.ceil(blocks / 4) : 0;
  record.reportBytes = REPORT_BYTES + (hasOutliers ? record.maxOutliers * OUTLIER_BYTES + 4 * blocks : 0);
  record.reports = frame.reserve(rows.length * record.reportBytes);
  record.prepareRows = tiling.prepareRows;
  record.tileRows = tiling.tileRows;
  record.tilesAcross = tiling.tilesAcross;
  const address = frame.put(writeProduct, record);
  for (let index = 0; index < rows.length; index++) frame.arena.words[record.rowList / 4 + index] = rows[index];
  return address;
}

/** Computes the listed rows of a slab by one method. Returns those that it was not fit for. */
function* runPass(
  frame: Frame,
  record: Product,
  request: ProductRequest,
  method: Method,
  rows: number[],
  meanwhile?: () => void,
): Steps<number[]> {
  const { arena } = frame;
  const { weights, m, isAsync } = request;
  const { rows: n, columns: k, blocks } = weights.layout;
  const tiling = chooseTiling(method, rows.length, weights, isAsync);
  const address = describePass(frame, record, request, method, tiling, rows);
  const job = (kernel: KernelName, tiles: number, work: number, share = 0, meanwhile?: () => void): Job => ({
    arena,
    kernel,
    record: address,
    tiles,
    work,
    share,
    meanwhile,
  });

  if (method.encoding === Encoding.Int16 && !weights.hasMeasuredNorms) {
    yield job("measureColumns", Math.ceil(blocks / record.normBlocks), n * k * VALUE_WORK);
    weights.markNormsMeasured();
  }
  yield job("prepare", tiling.prepareTiles, rows.length * k * VALUE_WORK);
  const unfit =
    method === EXACT ? [] : rows.filter((_, index) => arena.words[(record.reports + index * record.reportBytes) / 4]);
  const fit = rows.length - unfit.length;
  if (fit > 0) yield job("multiply", tiling.tiles, rows.length * n * blocks * BLOCK, fit / m, meanwhile);
  return unfit;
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
  const { x, m, weights, treatment, out } = request;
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

  const rows: number[] = [];
  for (let row = 0; row < end - first; row++) rows.push(row);
  // Page faults would otherwise fall in the copy at the end, while the workers have nothing to do.
  const touchesEarly =
    request.isOutFresh && weights.storage.runtime.pool.threads > 1 && out.byteLength > 16 * PAGE_BYTES;
  const touchedEnd = request.isAsync ? Math.min(end * n, first * n + MOST_ASYNC_TOUCHED) : end * n;
  const meanwhile = touchesEarly ? () => touchPages(out, first * n, touchedEnd) : undefined;
  const method = chooseMethod(treatment, m, weights);
  const unfit = yield* runPass(frame.nextInner(), record, request, method, rows, meanwhile);
  if (unfit.length > 0) yield* runPass(frame.nextInner(), record, request, EXACT, unfit);
  yield* output.drain();
}

function* runSlabs(whole: Frame, request: ProductRequest): Steps {
  const { x, m, weights, bias } = request;
  if (m === 0) return;
  const record = recordFor(whole, request);
  if (weights.layout.rows % PANEL !== 0) record.lastPanel = yield* gatherLastPanel(whole, weights, record.weights);
  if (x instanceof StoredMatrix) record.coded = yield* x.bringTo(whole);
  if (bias) record.bias = yield* stageBias(whole, bias);
  const slab = slabRows(m, weights.layout, whole.arena.slabBytes);
  for (let first = 0; first < m; first += slab) yield* runSlab(whole.nextInner(), record, request, slab, first);
}

export function product(request: ProductRequest): Steps {
  return Frame.with(request.weights.storage.arena, (whole) => runSlabs(whole, request));
}
