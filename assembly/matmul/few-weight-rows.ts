// Weights with fewer rows than a panel, which would be mostly padding. Making operands of X would also cost more than
// multiplying by them, so each output is a dot product of binary32 values.

import { BLOCK, Matrix, PANEL, Product, Rounding } from "../abi";
import { CHUNK_BYTES, decodeBlocks } from "../chunk";
import { dotFloats } from "../dot";
import { Bf16, clear, copy } from "../simd";
import { writeRow } from "./results";
import { firstBlockOf, readActivations, SOURCE_BYTES, sourceOf } from "./source";

/** Blocks at a time: few enough that every row's stay near the first-level cache. */
const STRETCH: u32 = 32;
const STRETCH_BYTES: u32 = STRETCH * BLOCK * 4;
/** Rows of X that share each decoding of the weights. */
const MOST_ROWS: u32 = 64;
const TOTAL_BYTES: u32 = PANEL * 8;
const TO_CHUNK: u32 = (SOURCE_BYTES + 15) & ~15;
const TO_WEIGHTS: u32 = TO_CHUNK + CHUNK_BYTES;
const TO_TOTALS: u32 = TO_WEIGHTS + PANEL * STRETCH_BYTES;
const TO_SOURCES: u32 = TO_TOTALS + MOST_ROWS * TOTAL_BYTES;

function keptSource(row: u32, scratch: usize): Matrix {
  return changetype<Matrix>(scratch + TO_SOURCES + row * offsetof<Matrix>());
}

/** Listed rows `begin` to `end`. */
function multiplyRows(job: Product, begin: u32, end: u32, scratch: usize): void {
  const matrix = job.weights;
  const weights = scratch + TO_WEIGHTS;
  const isRounded = job.rounding === Rounding.Format;
  for (let index = begin; isRounded && index < end; index++) {
    const source = sourceOf(job, index, index, scratch);
    copy(changetype<usize>(keptSource(index - begin, scratch)), changetype<usize>(source), offsetof<Matrix>());
  }
  clear(scratch + TO_TOTALS, (end - begin) * TOTAL_BYTES);
  for (let block: u32 = 0; block < matrix.blocks; block += STRETCH) {
    const count = min(STRETCH, matrix.blocks - block);
    for (let row: u32 = 0, to = weights; row < matrix.rows; row++, to += STRETCH_BYTES) {
      decodeBlocks(scratch + TO_CHUNK, matrix, row * matrix.blocks + block, count, to);
      if (job.rounding === Rounding.Bf16) Bf16.roundAll(to, to, count * BLOCK * 4);
    }
    for (let index = begin, totals = scratch + TO_TOTALS; index < end; index++, totals += TOTAL_BYTES) {
      const coded = isRounded ? keptSource(index - begin, scratch) : job.coded;
      const x = readActivations(job, coded, firstBlockOf(job, index) + block, count, scratch);
      for (let row: u32 = 0; row < matrix.rows; row++) {
        const total = totals + row * 8;
        store<f64>(total, load<f64>(total) + dotFloats(x, weights + row * STRETCH_BYTES, count));
      }
    }
  }
  for (let index = begin, totals = scratch + TO_TOTALS; index < end; index++, totals += TOTAL_BYTES) {
    for (let row: u32 = 0; row < <u32>PANEL; row++) store<f32>(weights + row * 4, <f32>load<f64>(totals + row * 8));
    writeRow(job, index, 0, 1, weights, 0);
  }
}

/** Its tiles are those of `prepare`. */
export function multiplyFewRows(job: Product, tile: u32, scratch: usize): void {
  const end = min((tile + 1) * job.prepareRows, job.count);
  for (let index = tile * job.prepareRows; index < end; index += MOST_ROWS) {
    multiplyRows(job, index, min(end, index + MOST_ROWS), scratch);
  }
}
