// Running a checked product: staging its arrays, and taking each slab of rows through the kernels.

import type { Format } from "../formats/formats.ts";
import { Frame } from "../runtime/frame.ts";
import {
  BLOCK,
  Encoding,
  NORM_BLOCKS,
  OUTLIER_BYTES,
  PANEL,
  type Product,
  REPORT_BYTES,
  Rounding,
  writeMatrix,
  writeProduct,
  writeRows,
} from "../runtime/generated.ts";
import type { Pool } from "../runtime/pool.ts";
import { Window } from "../runtime/window.ts";
import type { Values } from "./arguments.ts";
import { MatrixLayout } from "./layout.ts";
import {
  careFor,
  chooseMethod,
  chooseTiling,
  EXACT,
  type Method,
  operandBytes,
  roundingFor,
  TILE_ROWS,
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
  const { format, block, rows, columns, blocks, hasGrid } = weights.layout;
  const leftOver = rows % PANEL;
  if (leftOver === 0) return 0;
  const layout = new MatrixLayout(format, block, { rows: PANEL, columns, blocks });
  const bytes = hasGrid ? layout.scalesOffset : layout.codeBytes;
  const elements = frame.reserve(bytes);
  frame.arena.bytes.fill(0, elements, elements + bytes);
  const whole = weights.layout.record(frame.arena, weights.address, weights.tensorScale);
  const scales = hasGrid ? whole.scales : elements + layout.scalesOffset;
  const matrix = frame.put(writeMatrix, { ...whole, rows: PANEL, elements, scales, firstRow: rows - leftOver });
  const argument = (rows - leftOver) * blocks;
  walk(pool, frame, { kernel: "copyBlocks", matrix, otherMatrix: record, first: 0, end: leftOver * blocks, argument });
  return matrix;
}

/** Where the caller chooses the blocks, a row has one scale, or one for every 128 values if the weights have tiles. */
function roundedRowLayout(format: Format, { block, columns, blocks }: MatrixLayout): MatrixLayout {
  const chosen = typeof block === "object" ? ([1, 128] as const) : "row";
  return new MatrixLayout(format, format.scaling === "f32" ? chosen : undefined, { rows: 1, columns, blocks });
}

/** The job's fields that hold for the whole product. The others are set for each slab and each pass. */
function beginJob(pool: Pool, frame: Frame, request: ProductRequest): Product {
  const { x, weights, treatment, bias } = request;
  const record = weights.describe(frame);
  return {
    weights: record,
    lastPanel: gatherLastPanel(pool, frame, weights, record),
    columnNorms: weights.address + weights.layout.codeBytes,
    coded: x instanceof StoredMatrix ? x.describe(frame) : 0,
    codedBytes: 0,
    rounding: roundingFor(treatment, x instanceof StoredMatrix, weights),
    care: careFor(weights),
    rule: typeof treatment === "string" ? 0 : defaultRule(treatment),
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
  };
}

/** Computes the listed rows of a slab by one method. Returns those that it was not fit for. */
function runPass(
  job: Product,
  { weights, treatment }: ProductRequest,
  method: Method,
  rows: number[],
  meanwhile?: () => void,
): number[] {
  const { arena, runtime } = weights.storage;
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
    job.checksPairs = Number(method.checksPairs);
    job.lifts = Number(method.lifts);
    const prepareTiles = Math.ceil(rows.length / tiling.prepareRows);
    if (job.rounding === Rounding.Format) {
      const layout = roundedRowLayout(treatment as Format, weights.layout);
      job.coded = layout.describe(frame, frame.reserve(prepareTiles * layout.bytes), 1);
      job.codedBytes = layout.bytes;
    }
    job.operandBytes = operandBytes(method, blocks);
    // Operand rows may be interleaved in fours.
    job.operands = frame.reserve(4 * Math.ceil((rows.length * method.planes) / 4) * job.operandBytes);
    // With more outliers than this, the whole row is faster in binary32.
    job.maxOutliers = hasOutliers ? Math.ceil(blocks / 4) : 0;
    job.reportBytes = REPORT_BYTES + (hasOutliers ? job.maxOutliers * OUTLIER_BYTES + 4 * blocks : 0);
    job.reports = frame.reserve(rows.length * job.reportBytes);
    job.prepareRows = tiling.prepareRows;
    job.tileRows = tiling.tileRows;
    job.tilesAcross = tiling.tilesAcross;
    const address = frame.put(writeProduct, job);
    for (let index = 0; index < rows.length; index++) arena.words[job.rowList / 4 + index] = rows[index];

    if (hasOutliers)
      weights.ensureNorms(() => pool.run(arena, "measureColumns", address, Math.ceil(blocks / NORM_BLOCKS)));
    pool.run(arena, "prepare", address, prepareTiles);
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
        if (x instanceof StoredMatrix) {
          job.firstCodedRow = first;
        } else {
          const input = new Window(frame, x, slab * k * x.BYTES_PER_ELEMENT);
          job.values = stageRows(frame, input, x.BYTES_PER_ELEMENT, k, first, end);
          input.copyIn();
        }
        const output = new Window(frame, out, slab * n * out.BYTES_PER_ELEMENT);
        job.y = stageRows(frame, output, out.BYTES_PER_ELEMENT, n, first, end);

        const rows: number[] = [];
        for (let row = 0; row < end - first; row++) rows.push(row);
        const meanwhile = touchesEarly ? () => touchPages(out, first * n, end * n) : undefined;
        const unfit = runPass(job, request, chooseMethod(treatment, m, weights), rows, meanwhile);
        if (unfit.length > 0) runPass(job, request, EXACT, unfit);
        output.copyOut();
      });
    }
  });
}
