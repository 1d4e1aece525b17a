// The first half of a product: each listed row of X becomes operands and a report.

import { BLOCK, CHUNK_BLOCKS, Encoding, Product, Rounding } from "../abi";
import { Chunk, decodeElements, decodeScales, encodeChunk, gatherChunk } from "../chunk";
import { Format, Tables } from "../formats/format";
import { Layout } from "../layout";
import { readValues } from "../rows";
import { Bf16, clear, largestMagnitude } from "../simd";
import { chooseSteps, encodeFloats, encodeIntegers } from "./encode";
import { Operands, RowReport } from "./operands";
import { assessBlocks, riskLimit } from "./outliers";

// The fast kernels multiply by the weights' scale last. That cannot overflow or underflow early while a row's largest
// magnitude, or scale, is between these: the bits of 2^-90 and 2^100.
const SMALLEST_ORDINARY = 37 << 23;
const LARGEST_ORDINARY = 227 << 23;

function largestInRow(job: Product, row: u32, chunk: usize): i32 {
  const blocks = job.weights.blocks;
  let largest = 0;
  for (let block: u32 = 0; block < blocks; block += CHUNK_BLOCKS) {
    const count = min<u32>(CHUNK_BLOCKS, blocks - block);
    const values = readValues(job.values, row * blocks + block, count, Chunk.values(chunk));
    largest = max(largest, largestMagnitude(values, count * BLOCK));
  }
  return largest;
}

/** Up to a chunk of dense activations, rounded to BF16 if the job says so. */
function readDense(job: Product, first: u32, count: u32, chunk: usize): usize {
  const buffer = Chunk.values(chunk);
  const values = readValues(job.values, first, count, buffer);
  if (job.rounding !== Rounding.Bf16) return values;
  Bf16.roundAll(buffer, values, count * BLOCK * 4);
  return buffer;
}

/** Takes the riskiest blocks out of the operands and into the report. Returns false if there are too many. */
function setOutliersAside(job: Product, index: u32, row: u32, signal: f32, chunk: usize): bool {
  const blocks = job.weights.blocks;
  const report = RowReport.of(job, index);
  const risks = report.risks(job);
  const limit = riskLimit(risks, blocks, signal, job.maxOutliers);
  if (isNaN(limit)) return false;
  for (let block: u32 = 0; block < blocks; block++) {
    if (load<f32>(risks + block * 4) <= limit) continue;
    const outlier = report.outlier(report.outliers++);
    store<u32>(outlier, block);
    encodeFloats(outlier + 4, 4, readDense(job, row * blocks + block, 1, chunk), 1);
    clear(Chunk.values(chunk), BLOCK * 4);
    store<f32>(Chunk.scales(chunk), 1);
    encodeIntegers(job, index, block, 1, Chunk.values(chunk), Chunk.scales(chunk), BLOCK, 1);
  }
  return true;
}

function isOrdinary(largest: i32): bool {
  return largest === 0 || (largest >= SMALLEST_ORDINARY && largest <= LARGEST_ORDINARY);
}

/** Returns whether the operands are fit for use. */
function prepareDense(job: Product, index: u32, row: u32, chunk: usize): bool {
  const blocks = job.weights.blocks;
  const steps = Chunk.scales(chunk);
  let largest = 0;
  let signal: f32 = 0;
  for (let block: u32 = 0; block < blocks; block += CHUNK_BLOCKS) {
    const count = min<u32>(CHUNK_BLOCKS, blocks - block);
    const values = readDense(job, row * blocks + block, count, chunk);
    if (job.encoding === Encoding.Floats) {
      largest = max(largest, largestMagnitude(values, count * BLOCK));
      encodeFloats(Operands.address(job, index, block), Operands.stride(job), values, count);
      continue;
    }
    largest = max(largest, chooseSteps(job.encoding, values, count, steps));
    encodeIntegers(job, index, block, count, values, steps, BLOCK, 1);
    if (job.encoding === Encoding.Int16) {
      const risks = RowReport.of(job, index).risks(job) + block * 4;
      signal += assessBlocks(job.columnNorms + block * BLOCK, values, steps, count, risks);
    }
  }
  if (!isOrdinary(largest)) return false;
  return job.encoding !== Encoding.Int16 || largest === 0 || setOutliersAside(job, index, row, signal, chunk);
}

/** The same for a row that is stored in format F, or is to be rounded to it. */
function prepareCoded<F extends Format>(job: Product, index: u32, row: u32, chunk: usize): bool {
  const format = changetype<F>(0);
  const blocks = job.weights.blocks;
  const isStored = job.rounding !== Rounding.Format;
  const hasOwnScale = !isStored && format.hasTensorScale();
  const tensorScale = hasOwnScale ? format.tensorScale(largestInRow(job, row, chunk)) : job.coded.tensorScale;
  const values = Chunk.values(chunk);
  let largest = 0;
  for (let block: u32 = 0; block < blocks; block += CHUNK_BLOCKS) {
    const count = min<u32>(CHUNK_BLOCKS, blocks - block);
    if (isStored) gatherChunk<F>(chunk, job.coded, (job.firstCodedRow + row) * blocks + block, count);
    else encodeChunk<F>(chunk, count, readDense(job, row * blocks + block, count, chunk), job.rule, tensorScale);
    decodeScales<F>(chunk, count, tensorScale);
    decodeElements<F>(chunk, count, job.coded.tables, job.encoding === Encoding.Floats, values);
    if (job.encoding === Encoding.Floats)
      encodeFloats(Operands.address(job, index, block), Operands.stride(job), values, count);
    else
      encodeIntegers(
        job,
        index,
        block,
        count,
        values,
        Chunk.scales(chunk),
        format.group(),
        Tables.unit(job.coded.tables),
      );
    for (let group: u32 = 0; group < count * Layout.groups<F>(); group++) {
      largest = max(largest, load<i32>(Chunk.scales(chunk) + group * 4) & 0x7fffffff);
    }
  }
  return isOrdinary(largest);
}

/** F is the format of X, if it has one. */
export class Prepare {
  run<F extends Format>(job: Product, tile: u32, scratch: usize): void {
    const first = tile * job.prepareRows;
    const isCoded = changetype<usize>(job.coded) !== 0;
    for (let index = first; index < min(first + job.prepareRows, job.count); index++) {
      const row = load<u32>(job.rowList + index * 4);
      const report = RowReport.of(job, index);
      report.outliers = 0;
      report.unfit = <i32>(
        !(isCoded ? prepareCoded<F>(job, index, row, scratch) : prepareDense(job, index, row, scratch))
      );
    }
  }
}
