// Which kernels a product runs on, and how its work is cut into tiles.

import type { Format } from "../formats/formats.ts";
import {
  Arithmetic,
  BLOCK,
  Encoding,
  MAX_TILE_SUMS,
  ORDINARY_EXPONENT,
  PANEL,
  Rounding,
  SPAN_BLOCKS,
} from "../runtime/generated.ts";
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
}

/** Binary32 products with the dequantized weights. This is right for any input, and the others fall back on it. */
export const EXACT: Method = {
  encoding: Encoding.Floats,
  arithmetic: Arithmetic.Floats,
  group: BLOCK,
  planes: 1,
  direct: false,
};
const DIRECT_FLOATS: Method = { ...EXACT, direct: true };

/** Outside this range some dequantized weights are subnormal or near overflow, and only `EXACT` rounds them rightly. */
function isOrdinary(tensorScale: number): boolean {
  return Math.abs(Math.log2(Math.abs(tensorScale))) <= ORDINARY_EXPONENT;
}

export function chooseMethod(treatment: Treatment, m: number, weights: StoredMatrix): Method {
  const { format, hasNorms, blocks } = weights.layout;
  if (!isOrdinary(weights.tensorScale)) return EXACT;
  // The direct kernels take a row in one span.
  const mayBeDirect = blocks <= SPAN_BLOCKS;
  if (treatment === "f32" || treatment === "bf16" || (treatment === "auto" && !hasNorms)) {
    return mayBeDirect && m <= 2 ? DIRECT_FLOATS : EXACT;
  }

  const { tuning } = weights.storage.runtime;
  let arithmetic = tuning.int8;
  let encoding: number = treatment === "int8" ? Encoding.Int8 : Encoding.Codes;
  if (treatment === "auto") {
    encoding = Encoding.Int16;
    // Two planes of bytes save decoding work, which counts for more while there are few rows.
    if (tuning.prefersShorts && m > 4) arithmetic = Arithmetic.Shorts;
  }
  const isShorts = arithmetic === Arithmetic.Shorts;
  const planes = encoding === Encoding.Int16 && !isShorts ? 2 : 1;
  const group = typeof treatment === "string" ? format.group : Math.min(format.group, treatment.group);
  const direct = mayBeDirect && m * planes <= (isShorts ? 1 : 8);
  return { encoding, arithmetic, group, planes, direct };
}

export function roundingFor(treatment: Treatment, isStored: boolean): number {
  if (treatment === "bf16") return Rounding.Bf16;
  return typeof treatment === "string" || isStored ? Rounding.None : Rounding.Format;
}

/** Bytes in one operand row (see assembly/matmul/operands.ts). */
export function operandBytes({ arithmetic, group }: Method, blocks: number): number {
  if (arithmetic === Arithmetic.Floats) return blocks * BLOCK * 4;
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

/** As tiles shrink steadily, two for each thread split evenly. More make up for a thread that is late or slow. */
function tilesForBalance(work: number, threads: number): number {
  const busy = Math.min(threads, Math.floor(work / WORK_PER_THREAD));
  return busy < 2 ? 1 : Math.min(5 * busy, Math.max(2 * busy, work / AMPLE_TILE_WORK));
}

export interface Tiling {
  readonly prepareRows: number;
  readonly tileRows: number;
  readonly tilesAcross: number;
  readonly tiles: number;
}

export function chooseTiling(method: Method, m: number, weights: StoredMatrix, threads: number): Tiling {
  const k = weights.layout.blocks * BLOCK;
  const panels = Math.ceil(weights.layout.rows / PANEL);
  // Rows are interleaved in fours, which neither kind of tile splits.
  const tileRows = m <= TILE_ROWS ? m : 4 * Math.ceil(m / Math.ceil(m / TILE_ROWS) / 4);
  const prepareRows = 4 * Math.ceil(2048 / k);

  const panelWork = PANEL * k * tileRows;
  // The first tile has up to twice the average, and two panels more (`tileStart` in assembly/matmul/multiply.ts).
  const fitting = (MAX_TILE_SUMS / (tileRows * method.planes) - 4) / 2;
  const most = Math.min(fitting, Math.max(PANELS_PER_FETCH, MOST_TILE_WORK / panelWork));
  const forBalance = Math.min(panels, tilesForBalance(panels * panelWork, threads));
  const tilesAcross = Math.ceil(Math.max(panels / most, forBalance));
  return { prepareRows, tileRows, tilesAcross, tiles: Math.ceil(m / tileRows) * tilesAcross };
}
