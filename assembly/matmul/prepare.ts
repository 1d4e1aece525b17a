// The first half of a product: each listed row of X becomes operands and a report.
//
// A row is read from block `first` on of `coded`, or of the job's values if that is null.

import { BLOCK, Care, CHUNK_BLOCKS, Encoding, Matrix, Product } from "../abi";
import { Chunk, decodeUnscaled } from "../chunk";
import { clear, copy, largestMagnitude, Simd } from "../simd";
import { chooseSteps, encodeFloats, encodeIntegers } from "./encode";
import { Operands, RowReport } from "./operands";
import { assessBlocks, riskLimit } from "./outliers";
import { firstBlockOf, readActivations, sourceOf } from "./source";

// The fast kernels multiply by the weights' scale last. That cannot overflow or underflow early while a row's largest
// magnitude, or scale, is between these: the bits of 2^-90 and 2^100.
const SMALLEST_ORDINARY = 37 << 23;
const LARGEST_ORDINARY = 227 << 23;
/** Values down to 2^-100 of a row's largest, and 2^-102 itself, make normal products with any element. */
const LIFTED_SPREAD = 100 << 23;
const SMALLEST_LIFTED = 25 << 23;

/** Takes the riskiest blocks out of the operands and into the report. Returns false if there are too many. */
function setOutliersAside(job: Product, index: u32, coded: Matrix, first: u32, signal: f32, chunk: usize): bool {
  const blocks = job.weights.blocks;
  const report = RowReport.of(job, index);
  const risks = report.risks(job);
  const limit = riskLimit(risks, blocks, signal, job.maxOutliers);
  if (isNaN(limit)) return false;
  for (let block: u32 = 0; block < blocks; block++) {
    if (load<f32>(risks + block * 4) <= limit) continue;
    const outlier = report.outlier(report.outliers++);
    store<u32>(outlier, block);
    copy(outlier + 4, readActivations(job, coded, first + block, 1, chunk), BLOCK * 4);
    clear(Chunk.values(chunk), BLOCK * 4);
    store<f32>(Chunk.scales(chunk), 1);
    encodeIntegers(job, index, block, 1, Chunk.values(chunk), Chunk.scales(chunk), BLOCK, 1);
  }
  return true;
}

/**
 * Some decoders give floats far too small. This makes a copy of the row's floats that is as much too large, with its
 * largest first brought to between 1 and 2. Returns whether all products stay normal, and so are the same for any gain.
 */
function lift(job: Product, index: u32, largest: i32): bool {
  const codec = job.weights.codec;
  const power = largest === 0 ? 127 << 23 : largest & 0x7f800000;
  RowReport.of(job, index).xScale = reinterpret<f32>(power);
  const toOne = i32x4.splat((254 << 23) - power);
  const gain = f32x4.splat(job.care === Care.Quick ? codec.quickGain : codec.gain);
  const toLifted = Operands.toLifted(job);
  // Less one, so that zeros wrap around to the top.
  let smallest = i32x4.splat(-1);
  for (let at = Operands.address(job, index, 0), end = at + toLifted; at !== end; at += 16) {
    const x = v128.load(at);
    smallest = i32x4.min_u(smallest, i32x4.sub(Simd.magnitude(x), i32x4.splat(1)));
    v128.store(at + toLifted, f32x4.mul(f32x4.mul(x, toOne), gain));
  }
  return !v128.any_true(i32x4.lt_u(smallest, i32x4.splat(max(power - LIFTED_SPREAD, SMALLEST_LIFTED))));
}

function isOrdinary(largest: i32): bool {
  return largest === 0 || (largest >= SMALLEST_ORDINARY && largest <= LARGEST_ORDINARY);
}

/** Returns whether the operands are fit for use. */
function prepareValues(job: Product, index: u32, coded: Matrix, first: u32, chunk: usize): bool {
  const blocks = job.weights.blocks;
  const steps = Chunk.scales(chunk);
  let largest = 0;
  let signal: f32 = 0;
  for (let block: u32 = 0; block < blocks; block += CHUNK_BLOCKS) {
    const count = min<u32>(CHUNK_BLOCKS, blocks - block);
    const values = readActivations(job, coded, first + block, count, chunk);
    if (job.encoding === Encoding.Floats) {
      // Expanded floats are fit for any row.
      if (job.direct !== 0) largest = max(largest, largestMagnitude(values, count * BLOCK));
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
  if (job.lifts !== 0) return lift(job, index, largest);
  return job.encoding !== Encoding.Int16 || largest === 0 || setOutliersAside(job, index, coded, first, signal, chunk);
}

/** The same for a row whose elements are whole numbers, which are used as they are. */
function prepareCodes(job: Product, index: u32, coded: Matrix, first: u32, chunk: usize): bool {
  const blocks = job.weights.blocks;
  const values = Chunk.values(chunk);
  const scales = Chunk.scales(chunk);
  let largest = 0;
  for (let block: u32 = 0; block < blocks; block += CHUNK_BLOCKS) {
    const count = min<u32>(CHUNK_BLOCKS, blocks - block);
    decodeUnscaled(chunk, coded, first + block, count, values);
    encodeIntegers(job, index, block, count, values, scales, coded.group, coded.codec.unit);
    for (let at = scales, end = at + ((count * BLOCK) / coded.group) * 4; at !== end; at += 4) {
      largest = max(largest, load<i32>(at) & 0x7fffffff);
    }
  }
  return isOrdinary(largest);
}

export function prepare(job: Product, tile: u32, scratch: usize): void {
  const firstIndex = tile * job.prepareRows;
  for (let index = firstIndex; index < min(firstIndex + job.prepareRows, job.count); index++) {
    const coded = sourceOf(job, tile, index, scratch);
    const first = firstBlockOf(job, index);
    const report = RowReport.of(job, index);
    report.outliers = 0;
    report.xScale = job.weights.codec.gain;
    const isFit =
      job.encoding === Encoding.Codes
        ? prepareCodes(job, index, coded, first, scratch)
        : prepareValues(job, index, coded, first, scratch);
    report.unfit = <i32>!isFit;
  }
}
