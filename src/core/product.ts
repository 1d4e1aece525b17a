// Running a checked product: staging its arrays, and taking each slab of rows through the kernels.

import { Frame } from "../runtime/frame.ts";
import {
  BLOCK,
  Encoding,
  NORM_BLOCKS,
  OUTLIER_BYTES,
  PANEL,
  type Product,
  ScaleRule,
  writeProduct,
  writeRows,
} from "../runtime/generated.ts";
import type { Pool } from "../runtime/pool.ts";
import { Window } from "../runtime/window.ts";
import type { Values } from "./arguments.ts";
import {
  chooseMethod,
  chooseTiling,
  EXACT,
  type Method,
  operandBytes,
  roundingFor,
  TILE_ROWS,
  type Treatment,
} from "./method.ts";
import { MatrixLayout, StoredMatrix } from "./storage.ts";
import { walk } from "./walk.ts";

export interface ProductRequest {
  readonly x: Values | StoredMatrix;
  readonly m: number;
  readonly weights: StoredMatrix;
  readonly treatment: Treatment;
  readonly bias: Float32Array | undefined;
  readonly out: Values;
  /** Whether `out` is new, and so has pages that the system has yet to provide. */
  readonly isOutFresh: boolean;
}

/** Working memory for a slab: what is aimed at, and what a slab of `TILE_ROWS` long rows may take. */
const SLAB_BYTES = [2 ** 22, 2 ** 27];
const PAGE_BYTES = 4096;

function slabRows(m: number, { rows, blocks }: MatrixLayout): number {
  const rowBytes = 4 * rows + 10 * blocks * BLOCK;
  const [usual, most] = SLAB_BYTES.map((bytes) => Math.floor(bytes / rowBytes));
  const limit = Math.max(1, Math.min(most, TILE_ROWS * Math.max(1, Math.floor(usual / TILE_ROWS))));
  if (m <= limit) return m;
  const even = Math.ceil(m / Math.ceil(m / limit));
  return Math.min(limit, 4 * Math.ceil(even / 4));
}

/** The rows that do not fill a panel are stored apart. Returns the record of a panel made of them, or 0. */
function gatherLastPanel(pool: Pool, frame: Frame, weights: StoredMatrix, record: number): number {
  const { format, rows, columns, blocks } = weights.layout;
  const leftOver = rows % PANEL;
  if (leftOver === 0) return 0;
  const layout = new MatrixLayout(format, { rows: PANEL, columns, blocks });
  const address = frame.reserve(layout.codeBytes);
  frame.arena.bytes.fill(0, address, address + layout.codeBytes);
  const matrix = layout.describe(frame, address, weights.tensorScale);
  const argument = (rows - leftOver) * blocks;
  walk(pool, frame, { kernel: "copyBlocks", matrix, otherMatrix: record, first: 0, end: leftOver * blocks, argument });
  return matrix;
}

function describeFormatOfX(frame: Frame, { x, treatment, weights }: ProductRequest): number {
  if (x instanceof StoredMatrix) return x.describe(frame);
  return typeof treatment === "string" ? 0 : new MatrixLayout(treatment, weights.layout).describe(frame, 0, 1);
}

/** The job's fields that hold for the whole product. The others are set for each slab and each pass. */
function beginJob(pool: Pool, frame: Frame, request: ProductRequest): Product {
  const { x, weights, treatment, bias } = request;
  const record = weights.describe(frame);
  return {
    weights: record,
    lastPanel: gatherLastPanel(pool, frame, weights, record),
    columnNorms: weights.address + weights.layout.codeBytes,
    coded: describeFormatOfX(frame, request),
    rounding: roundingFor(treatment, x instanceof StoredMatrix),
    rule: typeof treatment === "string" ? 0 : ScaleRule[treatment.scaleRules[0]],
    bias: bias ? new Window(frame, bias, bias.byteLength).moveTo(0, bias.byteLength).copyIn().address : 0,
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
    operands: 0,
    operandBytes: 0,
    reports: 0,
    reportBytes: 0,
    maxOutliers: 0,
    prepareRows: 0,
    tileRows: 0,
    tilesAcross: 0,
  };
}

/** Computes the listed rows of a slab by one method. Returns those that it was not fit for. */
function runPass(
  job: Product,
  weights: StoredMatrix,
  method: Method,
  rows: number[],
  meanwhile?: () => void,
): number[] {
  const { arena, runtime, measured } = weights.storage;
  const { pool } = runtime;
  const { blocks } = weights.layout;
  const tiling = chooseTiling(method, rows.length, weights, pool.threads);
  const hasOutliers = method.encoding === Encoding.Int16;
  return Frame.with(arena, (frame) => {
    job.count = rows.length;
    job.rowList = frame.reserve(4 * rows.length);
    job.encoding = method.encoding;
    job.arithmetic = method.arithmetic;
    job.group = method.group;
    job.planes = method.planes;
    job.direct = Number(method.direct);
    job.operandBytes = operandBytes(method, blocks);
    // Operand rows may be interleaved in fours.
    job.operands = frame.reserve(4 * Math.ceil((rows.length * method.planes) / 4) * job.operandBytes);
    // With more outliers than this, the whole row is faster in binary32.
    job.maxOutliers = hasOutliers ? Math.ceil(blocks / 4) : 0;
    job.reportBytes = 8 + (hasOutliers ? job.maxOutliers * OUTLIER_BYTES + 4 * blocks : 0);
    job.reports = frame.reserve(rows.length * job.reportBytes);
    job.prepareRows = tiling.prepareRows;
    job.tileRows = tiling.tileRows;
    job.tilesAcross = tiling.tilesAcross;
    const address = frame.put(writeProduct, job);
    for (let index = 0; index < rows.length; index++) arena.words[job.rowList / 4 + index] = rows[index];

    if (hasOutliers && !measured[weights.index]) {
      pool.run(arena, "measureColumns", address, Math.ceil(blocks / NORM_BLOCKS));
      measured[weights.index] = 1;
    }
    pool.run(arena, "prepare", address, Math.ceil(rows.length / tiling.prepareRows));
    const unfit =
      method === EXACT ? [] : rows.filter((_, index) => arena.words[(job.reports + index * job.reportBytes) / 4]);
    if (unfit.length < rows.length) pool.run(arena, "multiply", address, tiling.tiles, meanwhile);
    return unfit;
  });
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

export function runProduct(request: ProductRequest): void {
  const { x, m, weights, treatment, out } = request;
  const { arena, runtime } = weights.storage;
  const { rows: n, columns: k } = weights.layout;
  const slab = slabRows(m, weights.layout);
  // Page faults would otherwise fall in the copy at the end, while the workers have nothing to do.
  const touchesEarly = request.isOutFresh && runtime.pool.threads > 1 && out.byteLength > 16 * PAGE_BYTES;

  Frame.with(arena, (whole) => {
    const job = beginJob(runtime.pool, whole, request);
    for (let first = 0; first < m; first += slab) {
      const end = Math.min(m, first + slab);
      Frame.with(arena, (frame) => {
        job.firstCodedRow = first;
        if (!(x instanceof StoredMatrix)) {
          const input = new Window(frame, x, slab * k * x.BYTES_PER_ELEMENT);
          job.values = stageRows(frame, input, x.BYTES_PER_ELEMENT, k, first, end);
          input.copyIn();
        }
        const output = new Window(frame, out, slab * n * out.BYTES_PER_ELEMENT);
        job.y = stageRows(frame, output, out.BYTES_PER_ELEMENT, n, first, end);

        const rows: number[] = [];
        for (let row = 0; row < end - first; row++) rows.push(row);
        const meanwhile = touchesEarly ? () => touchPages(out, first * n, end * n) : undefined;
        const unfit = runPass(job, weights, chooseMethod(treatment, m, weights), rows, meanwhile);
        if (unfit.length > 0) runPass(job, weights, EXACT, unfit);
        output.copyOut();
      });
    }
  });
}
