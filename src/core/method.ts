// Which kernels a product runs on, and how its work is cut into tiles.

import type { Format } from "../formats/formats.ts";
import { decodingOf, hasByteIntegers, largestInteger } from "../runtime/codecs.ts";
import {
  Arithmetic,
  BLOCK,
  Care,
  Encoding,
  MAX_TILE_SUMS,
  NORM_BLOCKS,
  PANEL,
  Rounding,
  SPAN_BLOCKS,
} from "../runtime/generated.ts";
import { hasIntegers, type MatrixLayout } from "./layout.ts";
import type { StoredMatrix } from "./storage.ts";

/** What is done with `x`: a mode, or the format that it is in or is to be rounded to. */
export type Treatment = "auto" | "f32" | "bf16" | "int8" | Format;

/** These fields of `Product` in assembly/abi.ts. */
export interface Method {
  readonly encoding: number;
  readonly arithmetic: number;
  readonly group: number;
  readonly planes: number;
  readonly direct: boolean;
  readonly lifts: boolean;
  readonly checksPairs: boolean;
}

/** Binary32 products with the dequantized weights. This is right for any input, and the others fall back on it. */
export const EXACT: Method = {
  encoding: Encoding.Floats,
  arithmetic: Arithmetic.Floats,
  group: BLOCK,
  planes: 1,
  direct: false,
  lifts: false,
  checksPairs: false,
};
const MOST_DIRECT_BYTE_ROWS = 64;
const MOST_PADDED_ROWS = 8;
const USUAL_DIRECT_FLOAT_ROWS = 2;
/** With more rows of bytes, it pays to check the weights so that `BytePairs` can sum whole blocks. */
const MOST_UNCHECKED_ROWS = 8;
const DIRECT_FLOATS: Method = { ...EXACT, direct: true };
const LIFTED_FLOATS: Method = { ...DIRECT_FLOATS, lifts: true };

/** Whether the quick way of decoding a format gives floats far too small. */
function needsLift({ element }: Format): boolean {
  return decodingOf(element).quickGain > 1;
}

/** Such weights are multiplied row by row, with no operands made of `x` (assembly/matmul/few-weight-rows.ts). */
export function hasNoPanel({ rows }: MatrixLayout): boolean {
  return rows < PANEL;
}

export function careFor(matrix: StoredMatrix): number {
  if (matrix.hasSpecials) return Care.Full;
  if (!needsLift(matrix.layout.format)) return Care.Normalized;
  return matrix.storage.runtime.hasQuickSubnormals ? Care.Quick : Care.Normalized;
}

function mostDirectFloatRows(treatment: Treatment, { layout, storage }: StoredMatrix): number {
  const { tuning, hasQuickSubnormals } = storage.runtime;
  const { name } = layout.format.element;
  const isSlowed = needsLift(layout.format) ? !hasQuickSubnormals : name === "f32" && treatment === "bf16";
  return (isSlowed ? undefined : tuning.mostDirectFloatRows[name]) ?? USUAL_DIRECT_FLOAT_ROWS;
}

function floatMethod(treatment: Treatment, m: number, weights: StoredMatrix): Method {
  const { layout } = weights;
  // The direct kernel takes a row in one span, and whole octets under each scale.
  if (m > mostDirectFloatRows(treatment, weights) || layout.blocks > SPAN_BLOCKS || layout.group < 8) return EXACT;
  return needsLift(layout.format) ? LIFTED_FLOATS : DIRECT_FLOATS;
}

/** The most columns over which `BytePairs` can sum, half of them in each 16 bits, with bytes of `x` up to `largestX`. */
function pairSpan(largestX: number, largestWeight: number): number {
  return [32, 16].find((columns) => (columns / 2) * largestX * largestWeight < 2 ** 15) ?? 0;
}

/** For `rows` of bytes up to `largestX`, under a scale for every `group` columns. Undefined if shorts are better. */
function byteArithmetic(
  weights: StoredMatrix,
  largestX: number,
  group: number,
  rows: number,
): Pick<Method, "arithmetic" | "group" | "checksPairs"> | undefined {
  const largest = largestInteger(weights.layout.format.element);
  const { int8 } = weights.storage.runtime.tuning;
  if (int8 === Arithmetic.Shorts || 2 * largest > 127) return undefined;
  const span = pairSpan(largestX, largest);
  if (int8 === Arithmetic.Bytes || span >= group) return { arithmetic: int8, group, checksPairs: false };
  if (pairSpan(128, largest) === 0) return undefined;
  // Real weights are seldom all large. Where they are expanded, that is checked; elsewhere the groups are halved.
  const checksPairs = rows > MOST_UNCHECKED_ROWS;
  return { arithmetic: int8, group: checksPairs ? group : span, checksPairs };
}

export function chooseMethod(treatment: Treatment, m: number, weights: StoredMatrix): Method {
  const { format, hasNorms, columns, blocks } = weights.layout;
  // Only `EXACT` rounds subnormal weights rightly.
  if (weights.hasExtremeScales || hasNoPanel(weights.layout)) return EXACT;
  const coded = typeof treatment === "string" || !hasByteIntegers(treatment.element) ? undefined : treatment;
  let encoding: number = coded ? Encoding.Codes : Encoding.Int16;
  if (treatment === "int8") encoding = Encoding.Int8;
  const is16Bit = encoding === Encoding.Int16;
  // Floats skip a row's padding, and integers cannot. Where it is three quarters, that outweighs slower decoding.
  const suits16Bit = hasNorms && (columns > BLOCK / 4 || m <= MOST_PADDED_ROWS);
  if (!hasIntegers(format) || treatment === "f32" || treatment === "bf16" || (is16Bit && !suits16Bit)) {
    return floatMethod(treatment, m, weights);
  }

  const widestGroup = Math.min(weights.layout.group, coded?.block ?? BLOCK);
  const largestX = coded ? largestInteger(coded.element) : 128;
  let bytes = byteArithmetic(weights, largestX, widestGroup, is16Bit ? 2 * m : m);
  // Two planes of bytes save decoding work, which counts for more while there are few rows.
  const { mostPlaneRows, mostDirectShortRows } = weights.storage.runtime.tuning;
  const prefersShorts = mostPlaneRows < Infinity;
  if (is16Bit && prefersShorts && (m > mostPlaneRows || bytes?.group !== widestGroup)) bytes = undefined;
  const isFactored = decodingOf(format.element).integers?.isFactored;
  if (!bytes && !prefersShorts && isFactored) return floatMethod(treatment, m, weights);
  const kernel = bytes ?? { arithmetic: Arithmetic.Shorts, group: widestGroup, checksPairs: false };
  const planes = is16Bit && bytes ? 2 : 1;
  const mostDirectRows = bytes ? MOST_DIRECT_BYTE_ROWS : isFactored ? 1 : mostDirectShortRows;
  const direct = blocks <= SPAN_BLOCKS && m * planes <= mostDirectRows && !kernel.checksPairs;
  return { ...kernel, encoding, planes, direct, lifts: false };
}

export function roundingFor(treatment: Treatment, isStored: boolean, weights: StoredMatrix): number {
  if (treatment === "bf16") return Rounding.Bf16;
  if (treatment === "int8" && chooseMethod(treatment, 1, weights).encoding === Encoding.Floats) return Rounding.Int8;
  return typeof treatment === "string" || isStored ? Rounding.None : Rounding.Format;
}

/** Skipping padding breaks the stream from memory. In longer rows, and for direct F32, that can cost more than it saves. */
export function floatColumns({ direct }: Method, { format, columns, blocks }: MatrixLayout): number {
  const skipsPadding = blocks === 1 && !(direct && format.element.bits === 32);
  return skipsPadding ? 8 * Math.ceil(columns / 8) : blocks * BLOCK;
}

/** Bytes in one operand row (see assembly/matmul/operands.ts). */
export function operandBytes({ arithmetic, group, lifts }: Method, blocks: number): number {
  if (arithmetic === Arithmetic.Floats) return blocks * BLOCK * (lifts ? 8 : 4);
  return blocks * (BLOCK * (arithmetic === Arithmetic.Shorts ? 2 : 1) + (8 * BLOCK) / group);
}

/** Rows of `x` in a tile. Each decodes the weights anew, so more is better until the operands leave the cache. */
export const TILE_ROWS = 128;
/** Multiply-adds that make it worth bringing in another thread. */
const WORK_PER_THREAD = 2 ** 16;
/** Multiply-adds in an average tile: what is enough to pay for starting new streams from memory, and the most. */
const AMPLE_TILE_WORK = 2 ** 19;
const MOST_TILE_WORK = 2 ** 22;
/** However much work that makes, this many panels share each stretch of operands that is fetched. */
const PANELS_PER_FETCH = 10;
/** Tiles of fewer panels than this cannot be made even, and those of fewer rows are slowed by decoding. */
const PANELS_PER_SHARE = 2;
const LEAST_SHARED_ROWS = 8;
/** Except in an async call, which can pause or end only between tiles. */
const MOST_ASYNC_TILE_WORK = 2 ** 25;
/** Weights in a tile of `measureColumns`, unless one block of each row is more. */
const NORM_TILE_VALUES = 2 ** 22;

export function normBlocksFor({ rows }: MatrixLayout): number {
  return Math.min(NORM_BLOCKS, Math.ceil(NORM_TILE_VALUES / (rows * BLOCK)));
}

/** As tiles shrink steadily, two for each thread split evenly. More make up for a thread that is late or slow. */
function tilesForBalance(work: number, threads: number): number {
  const busy = Math.min(threads, Math.floor(work / WORK_PER_THREAD));
  return busy < 2 ? 1 : Math.min(5 * busy, Math.max(2 * busy, work / AMPLE_TILE_WORK));
}

export interface Tiling {
  readonly prepareRows: number;
  readonly prepareTiles: number;
  readonly tileRows: number;
  readonly tilesAcross: number;
  readonly tiles: number;
}

export function chooseTiling(method: Method, m: number, weights: StoredMatrix, isAsync: boolean): Tiling {
  const { threads } = weights.storage.runtime.pool;
  const k = weights.layout.blocks * BLOCK;
  const panels = Math.ceil(weights.layout.rows / PANEL);
  // Rows are interleaved in fours, which neither kind of tile splits. Too few panels to share out are made up for by rows.
  const wanted = tilesForBalance(panels * PANEL * k * m, threads);
  const rowParts = Math.min(
    Math.ceil((wanted * PANELS_PER_SHARE) / panels),
    wanted,
    threads,
    Math.floor(m / LEAST_SHARED_ROWS),
  );
  const parts = Math.max(Math.ceil(m / TILE_ROWS), rowParts);
  const tileRows = parts === 1 ? m : 4 * Math.ceil(m / parts / 4);
  const leastRows = 4 * Math.ceil(2048 / k);
  // With no panel, these tiles are the whole job, and each decodes the weights.
  const prepareRows = hasNoPanel(weights.layout)
    ? Math.min(Math.ceil(m / Math.min(wanted, threads)), 16 * leastRows)
    : leastRows;

  const panelWork = PANEL * k * tileRows;
  // The first tile has up to twice the average, and two panels more (`tileStart` in assembly/matmul/multiply.ts).
  const fitting = (MAX_TILE_SUMS / (tileRows * method.planes) - 4) / 2;
  const brief = isAsync ? Math.max(1, MOST_ASYNC_TILE_WORK / panelWork) : Infinity;
  const most = Math.min(fitting, brief, Math.max(PANELS_PER_FETCH, MOST_TILE_WORK / panelWork));
  const forBalance = Math.min(panels, tilesForBalance(panels * panelWork, threads));
  const tilesAcross = Math.ceil(Math.max(panels / most, forBalance));
  const prepareTiles = Math.ceil(m / prepareRows);
  return { prepareRows, prepareTiles, tileRows, tilesAcross, tiles: Math.ceil(m / tileRows) * tilesAcross };
}
