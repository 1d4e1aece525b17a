// Conversions of up to CHUNK_BLOCKS blocks, which pass in order through a thread's scratch memory.

import { BLOCK, CHUNK_BLOCKS, HAS_BAD_CODES, Matrix, ScaleRule, Scaling, Walk } from "./abi";
import { decodeElements, inspectCodes } from "./elements/decode";
import { encodeElements } from "./elements/encode";
import { pack, translate, unpack } from "./elements/packing";
import { countAbove, countOverflows, roundStochastically } from "./elements/rounding";
import { gather, Layout, scatter } from "./layout";
import { applyScales, decodeBlockScales, unscaleBlocks } from "./scales/blocks";
import { DivideByCells, eachSegment, MultiplyByCells, Segment } from "./scales/grid";
import { applyFlags } from "./scales/hif4";
import { HIF4_SPARE_BYTES, unscaleUnits } from "./scales/hif4-quantize";
import { HISTOGRAM_BYTES } from "./scales/hif8-search";

/** Loops that take several blocks or bytes at a time run past the end of each array by less than this. */
const SLACK = 64;
const VALUE_BYTES = CHUNK_BLOCKS * BLOCK * 4 + SLACK;
const CODE_BYTES = CHUNK_BLOCKS * BLOCK * 2 + SLACK;
const PACKED_BYTES = (CHUNK_BLOCKS * BLOCK * 6) / 8 + SLACK;
const SCALE_CODE_BYTES = CHUNK_BLOCKS * 2 + SLACK;
const SCALE_BYTES = CHUNK_BLOCKS * 2 * 4 + SLACK;
const SPARE_BYTES = HIF4_SPARE_BYTES + HISTOGRAM_BYTES + SLACK;
export const CHUNK_BYTES = VALUE_BYTES + CODE_BYTES + PACKED_BYTES + SCALE_CODE_BYTES + SCALE_BYTES + SPARE_BYTES;

/** The arrays of the chunk at an address. */
export class Chunk {
  @inline static values(chunk: usize): usize {
    return chunk;
  }

  /** Element codes of `bits` each, in whole bytes. Those of binary32 are the values. */
  @inline static codes(chunk: usize, bits: u32): usize {
    return bits === 32 ? chunk : chunk + VALUE_BYTES;
  }

  @inline static packed(chunk: usize): usize {
    return chunk + (VALUE_BYTES + CODE_BYTES);
  }

  @inline static scaleCodes(chunk: usize): usize {
    return Chunk.packed(chunk) + PACKED_BYTES;
  }

  /** A binary32 for each group. */
  @inline static scales(chunk: usize): usize {
    return Chunk.scaleCodes(chunk) + SCALE_CODE_BYTES;
  }

  /** Working memory for choosing scales. */
  @inline static spare(chunk: usize): usize {
    return Chunk.scales(chunk) + SCALE_BYTES;
  }

  @inline static segment(chunk: usize): Segment {
    return changetype<Segment>(Chunk.spare(chunk));
  }
}

/** Puts element codes and scale codes into a matrix. Returns what `inspectCodes` finds. */
export function storeCodes(chunk: usize, matrix: Matrix, first: u32, count: u32, codes: usize, scales: usize): i32 {
  const codec = matrix.codec;
  const found = inspectCodes(codec, codes, count * BLOCK);
  if (found === HAS_BAD_CODES) return found;
  if (codec.toStored !== 0) {
    translate(codec.toStored, codes, count * BLOCK, Chunk.codes(chunk, 8));
    codes = Chunk.codes(chunk, 8);
  }
  if (codec.bits < 8) pack(codec.bits, codes, count, Chunk.packed(chunk));
  scatter(matrix, first, count, codec.bits < 8 ? Chunk.packed(chunk) : codes, scales);
  return found;
}

/** Fetches a matrix's stored element codes to `codes`, and any scale codes in its tiles to the chunk. */
export function loadCodes(chunk: usize, matrix: Matrix, first: u32, count: u32, codes: usize): void {
  const codec = matrix.codec;
  gather(matrix, first, count, codec.bits < 8 ? Chunk.packed(chunk) : codes, Chunk.scaleCodes(chunk));
  if (codec.bits < 8) unpack(codec.bits, Chunk.packed(chunk), count, codes);
}

/** Chooses the scales that are not ready, and returns the address of the values in the elements' range. */
function unscale(chunk: usize, job: Walk, first: u32, count: u32, values: usize): usize {
  const matrix = job.matrix;
  if (matrix.scaling === Scaling.none) return values;
  const rule = <ScaleRule>job.argument;
  // The makers of HiF4 and Q8_0 divide by what is only nearly the scale, and round at once. Either would be a bias.
  const isExact = job.isStochastic !== 0;
  const to = Chunk.values(chunk);
  if (matrix.scaling === Scaling.f32)
    eachSegment<DivideByCells>(Chunk.segment(chunk), matrix, first, count, values, to);
  else if (matrix.scaling === Scaling.hif4)
    unscaleUnits(matrix, rule, isExact, first, count, values, Chunk.spare(chunk), to);
  else unscaleBlocks(matrix, rule, isExact, values, count, Chunk.scaleCodes(chunk), Chunk.scales(chunk), to);
  return to;
}

/**
 * Quantizes binary32 `values` into the job's matrix, whose tensor scale or binary32 grid must be ready. Returns as above,
 * and adds to the two counts at `losses`.
 */
export function encodeBlocks(chunk: usize, job: Walk, first: u32, count: u32, values: usize, losses: usize): i32 {
  const matrix = job.matrix;
  const codec = matrix.codec;
  const scaling = matrix.scaling;
  const length = count * BLOCK;
  const nonzeros = job.countsLosses !== 0 && codec.bits < 32 ? countAbove(values, length, 0) : 0;
  let unscaled = unscale(chunk, job, first, count, values);
  if (job.countsLosses !== 0) store<u16>(losses, load<u16>(losses) + countOverflows(codec, unscaled, length));
  if (codec.bits === 32) return storeCodes(chunk, matrix, first, count, unscaled, 0);
  if (job.isStochastic !== 0) {
    roundStochastically(codec, job.seed, first * BLOCK, unscaled, length, Chunk.values(chunk));
    unscaled = Chunk.values(chunk);
  }
  const codes = Chunk.codes(chunk, codec.bits);
  encodeElements(codec, scaling !== Scaling.none, unscaled, length, codes);
  const found = storeCodes(chunk, matrix, first, count, codes, Chunk.scaleCodes(chunk));
  if (nonzeros === 0) return found;
  decodeBlocks(chunk, matrix, first, count, Chunk.values(chunk));
  // The zeros of a block whose scale is NaN come back as NaN.
  const flushed = nonzeros - min(nonzeros, countAbove(Chunk.values(chunk), length, 0));
  store<u16>(losses, load<u16>(losses, 2) + flushed, 2);
  return found;
}

/** Writes `count` blocks of elements to `values`. Unless they are in a binary32 grid, their scales go to the chunk. */
export function decodeUnscaled(chunk: usize, matrix: Matrix, first: u32, count: u32, values: usize): void {
  const codec = matrix.codec;
  const codes = Chunk.codes(codec.bits === 32 ? values : chunk, codec.bits);
  loadCodes(chunk, matrix, first, count, codes);
  decodeElements(codec, codec.storedValues, codes, count * BLOCK, values);
  if (matrix.scaling === Scaling.hif4) {
    applyFlags(matrix, first, count, values, Chunk.scales(chunk));
  } else if (Layout.scaleBytes(matrix.scaling) > 0) {
    decodeBlockScales(matrix, Chunk.scaleCodes(chunk), (count * BLOCK) / matrix.group, Chunk.scales(chunk), 32);
  }
}

/** Dequantizes `count` blocks of a matrix to `values`. */
export function decodeBlocks(chunk: usize, matrix: Matrix, first: u32, count: u32, values: usize): void {
  decodeUnscaled(chunk, matrix, first, count, values);
  if (matrix.scaling === Scaling.f32) {
    eachSegment<MultiplyByCells>(Chunk.segment(chunk), matrix, first, count, values, values);
  } else if (matrix.scaling !== Scaling.none) {
    applyScales(values, count, Chunk.scales(chunk), matrix.group);
  }
}
