// Taking rows that are in an arena through the kernels of a product.

import type { Format } from "../formats/formats.ts";
import type { Frame } from "../runtime/frame.ts";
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
} from "../runtime/generated.ts";
import { inPieces, type Job, type Steps, VALUE_WORK } from "../runtime/steps.ts";
import type { KernelName } from "../runtime/tiles.ts";
import { MatrixLayout } from "./layout.ts";
import {
  careFor,
  chooseMethod,
  chooseTiling,
  EXACT,
  floatColumns,
  hasNoPanel,
  type Method,
  normBlocksFor,
  operandBytes,
  roundingFor,
  type Tiling,
  type Treatment,
} from "./method.ts";
import { defaultRule } from "./recipe.ts";
import type { StoredMatrix } from "./storage.ts";
import { walkSlabs } from "./walk.ts";

export interface Operation {
  /** Rows in the whole product. */
  readonly m: number;
  readonly weights: StoredMatrix;
  readonly treatment: Treatment;
  readonly isAsync: boolean;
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
  yield* walkSlabs(pool, frame, {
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

/** A record with the fields that follow from the operation. The others are set for the product, each slab and each pass. */
export function* recordFor(frame: Frame, { weights, treatment }: Operation, isStored = false): Steps<Product> {
  const matrix = weights.describe(frame);
  return {
    weights: matrix,
    lastPanel:
      weights.layout.rows % PANEL === 0 || hasNoPanel(weights.layout)
        ? 0
        : yield* gatherLastPanel(frame, weights, matrix),
    columns: 0,
    columnNorms: weights.address + weights.layout.codeBytes,
    coded: 0,
    codedBytes: 0,
    rounding: roundingFor(treatment, isStored, weights),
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
  { weights, treatment }: Operation,
  method: Method,
  tiling: Tiling,
  rows: number[],
): number {
  const { blocks } = weights.layout;
  const hasOutliers = method.encoding === Encoding.Int16;
  record.count = rows.length;
  record.rowList = frame.putWords(rows);
  record.columns = floatColumns(method, weights.layout);
  record.encoding = method.encoding;
  record.arithmetic = method.arithmetic;
  record.group = method.group;
  record.planes = method.planes;
  record.direct = Number(method.direct);
  record.checksPairs = Number(method.checksPairs);
  record.lifts = Number(method.lifts);
  if (record.rounding === Rounding.Format) {
    const layout = roundedRowLayout(treatment as Format, weights.layout);
    const rooms = hasNoPanel(weights.layout) ? rows.length : tiling.prepareTiles;
    record.coded = layout.describe(frame, frame.reserve(rooms * layout.bytes), 1);
    record.codedBytes = layout.bytes;
  }
  record.operandBytes = hasNoPanel(weights.layout) ? 0 : operandBytes(method, blocks);
  // Operand rows may be interleaved in fours.
  record.operands = frame.reserve(4 * Math.ceil((rows.length * method.planes) / 4) * record.operandBytes);
  // With more outliers than this, the whole row is faster in binary32.
  record.maxOutliers = hasOutliers ? Math.ceil(blocks / 4) : 0;
  record.reportBytes = REPORT_BYTES + (hasOutliers ? record.maxOutliers * OUTLIER_BYTES + 4 * blocks : 0);
  record.reports = frame.reserve(rows.length * record.reportBytes);
  record.prepareRows = tiling.prepareRows;
  record.tileRows = tiling.tileRows;
  record.tilesAcross = tiling.tilesAcross;
  return frame.put(writeProduct, record);
}

/** Computes the listed rows of a slab by one method. Returns those that it was not fit for. */
function* runPass(
  frame: Frame,
  record: Product,
  operation: Operation,
  method: Method,
  rows: number[],
  meanwhile?: () => void,
): Steps<number[]> {
  const { arena } = frame;
  const { weights, m, isAsync } = operation;
  const { rows: n, columns: k, blocks } = weights.layout;
  const tiling = chooseTiling(method, rows.length, weights, isAsync);
  const address = describePass(frame, record, operation, method, tiling, rows);
  const job = (kernel: KernelName, tiles: number, work: number, share = 0, meanwhile?: () => void): Job => ({
    arena,
    kernel,
    record: address,
    tiles,
    work,
    share,
    meanwhile,
  });

  if (hasNoPanel(weights.layout)) {
    yield job(
      "multiplyFewRows",
      tiling.prepareTiles,
      (rows.length + PANEL) * k * VALUE_WORK,
      rows.length / m,
      meanwhile,
    );
    return [];
  }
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

/**
 * Computes `count` rows, and returns how many of them needed the exact pass. Each pass gets its memory from `nextFrame`,
 * and `meanwhile` runs beside the first.
 */
export function* runPasses(
  nextFrame: () => Frame,
  record: Product,
  operation: Operation,
  count: number,
  meanwhile?: () => void,
): Steps<number> {
  const rows: number[] = [];
  for (let row = 0; row < count; row++) rows.push(row);
  const method = chooseMethod(operation.treatment, operation.m, operation.weights);
  const unfit = yield* runPass(nextFrame(), record, operation, method, rows, meanwhile);
  if (unfit.length > 0) yield* runPass(nextFrame(), record, operation, EXACT, unfit);
  return unfit.length;
}
