// Where one listed row of X comes from.

import { BLOCK, Matrix, Product, Rounding, Rows, ScaleRule, Scaling, Walk } from "../abi";
import { CHUNK_BYTES, Chunk, decodeBlocks } from "../chunk";
import { Quantize, Survey, Weigh } from "../convert";
import { readValues } from "../rows";
import { Bf16, copy } from "../simd";
import { walk } from "../walk";
import { roundToInt8 } from "./encode";

// After the chunk, scratch memory has the records with which a row is quantized.
const TO_MATRIX = CHUNK_BYTES;
const TO_ROWS = TO_MATRIX + offsetof<Matrix>();
const TO_WALK = TO_ROWS + offsetof<Rows>();
const TO_RESULT = (TO_WALK + offsetof<Walk>() + 7) & ~7;
const TO_SUMS = TO_RESULT + 8;
/** The scratch memory that a row needs while it is read. */
export const SOURCE_BYTES = TO_SUMS;

/** Quantizes a row of X, as a tensor of its own, into one of the rooms that the job has for that. */
function quantizeRow(job: Product, room: u32, row: u32, scratch: usize): Matrix {
  const matrix = changetype<Matrix>(scratch + TO_MATRIX);
  copy(scratch + TO_MATRIX, changetype<usize>(job.coded), offsetof<Matrix>());
  matrix.elements += room * job.codedBytes;
  matrix.scales += room * job.codedBytes;

  const rows = changetype<Rows>(scratch + TO_ROWS);
  copy(scratch + TO_ROWS, changetype<usize>(job.values), offsetof<Rows>());
  rows.origin += row * rows.rowBytes;

  const plan = changetype<Walk>(scratch + TO_WALK);
  plan.matrix = matrix;
  plan.first = 0;
  plan.end = matrix.blocks;
  plan.tileBlocks = matrix.blocks;
  plan.rows = rows;
  plan.argument = job.rule;
  plan.isStochastic = 0;
  plan.countsLosses = 0;
  plan.results = scratch + TO_RESULT;
  plan.sums = scratch + TO_SUMS;

  if (matrix.scaling === Scaling.e4m3 || matrix.scaling === Scaling.f32) {
    walk<Survey>(plan, 0, scratch);
    matrix.tensorScale = load<f32>(plan.results, 4);
  }
  if (matrix.scaling === Scaling.f32 && job.rule === ScaleRule.search) walk<Weigh>(plan, 0, scratch);
  walk<Quantize>(plan, 0, scratch);
  return matrix;
}

/** The matrix that holds a listed row, or null if the job's values do. Its record lasts until the next call. */
export function sourceOf(job: Product, room: u32, index: u32, scratch: usize): Matrix {
  if (job.rounding !== Rounding.Format) return job.coded;
  return quantizeRow(job, room, load<u32>(job.rowList + index * 4), scratch);
}

/** Where the row begins in that. */
export function firstBlockOf(job: Product, index: u32): u32 {
  if (job.rounding === Rounding.Format) return 0;
  return (job.firstCodedRow + load<u32>(job.rowList + index * 4)) * job.weights.blocks;
}

/** Up to a chunk of activations as the mode sees them. They are blocks of `coded`, or of the job's values if it is null. */
export function readActivations(job: Product, coded: Matrix, first: u32, count: u32, chunk: usize): usize {
  const buffer = Chunk.values(chunk);
  if (changetype<usize>(coded) !== 0) {
    decodeBlocks(chunk, coded, first, count, buffer);
    return buffer;
  }
  const values = readValues(job.values, first, count, buffer);
  if (job.rounding === Rounding.None) return values;
  if (job.rounding === Rounding.Bf16) Bf16.roundAll(buffer, values, count * BLOCK * 4);
  else roundToInt8(buffer, values, count, Chunk.scales(chunk));
  return buffer;
}
