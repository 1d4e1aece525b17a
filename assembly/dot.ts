// Dot products of vectors. Each tile's result is a binary64 sum.

import { BLOCK, Care, Matrix, PANEL, Rows, Walk } from "./abi";
import { CHUNK_BYTES, Chunk, decodeBlocks } from "./chunk";
import { expandFloats } from "./matmul/floats";
import { expandIntegers } from "./matmul/integers";
import { openStrip, SCALES_BYTES, STRIP_BYTES, Strip } from "./matmul/strip";
import { readValues } from "./rows";
import { Simd } from "./simd";

/** Tiles that are expanded at a time. */
const TILES: u32 = 8;

function dotFloats(a: usize, b: usize, count: u32): f32 {
  let s0 = f32x4.splat(0);
  let s1 = s0;
  let s2 = s0;
  let s3 = s0;
  for (const end = a + count * BLOCK * 4; a < end; a += 64, b += 64) {
    s0 = Simd.madd(v128.load(a), v128.load(b), s0);
    s1 = Simd.madd(v128.load(a, 16), v128.load(b, 16), s1);
    s2 = Simd.madd(v128.load(a, 32), v128.load(b, 32), s2);
    s3 = Simd.madd(v128.load(a, 48), v128.load(b, 48), s3);
  }
  return Simd.sumOfFloats(f32x4.add(f32x4.add(s0, s1), f32x4.add(s2, s3)));
}

function valuesOf(rows: Rows, matrix: Matrix, first: u32, count: u32, chunk: usize): usize {
  if (changetype<usize>(rows) !== 0) return readValues(rows, first, count, Chunk.values(chunk));
  decodeBlocks(chunk, matrix, first, count, Chunk.values(chunk));
  return Chunk.values(chunk);
}

/** `otherRows`, or `otherMatrix` if there are none, times `rows` or else `matrix`. */
function dotValues(job: Walk, first: u32, count: u32, chunk: usize): f32 {
  const a = valuesOf(job.rows, job.matrix, first, count, chunk);
  return dotFloats(a, valuesOf(job.otherRows, job.otherMatrix, first, count, chunk + CHUNK_BYTES), count);
}

export class DotWithValues {
  visit(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    store<f64>(result, load<f64>(result) + dotValues(job, first, count, chunk));
  }
}

/** A strip and its partner, expanded as shorts at `a` and `b`. */
function dotShorts(strip: Strip, a: usize, b: usize): f32 {
  const offsetA = i16x8.splat(<i16>strip.codec.shortOffset);
  const offsetB = i16x8.splat(<i16>strip.partner.codec.shortOffset);
  const groupBytes = strip.group * 16;
  let total = f32x4.splat(0);
  for (let scales = strip.scales, left = strip.groups; left > 0; left--, scales += SCALES_BYTES) {
    let low = i32x4.splat(0);
    let high = low;
    for (const end = a + groupBytes; a !== end; a += 64, b += 64) {
      low = i32x4.add(low, Step.dot(a, b, 0, offsetA, offsetB));
      high = i32x4.add(high, Step.dot(a, b, 16, offsetA, offsetB));
      low = i32x4.add(low, Step.dot(a, b, 32, offsetA, offsetB));
      high = i32x4.add(high, Step.dot(a, b, 48, offsetA, offsetB));
    }
    const lowScales = f32x4.mul(v128.load(scales), v128.load(scales, STRIP_BYTES));
    const highScales = f32x4.mul(v128.load(scales, 16), v128.load(scales, STRIP_BYTES + 16));
    total = Simd.madd(f32x4.convert_i32x4_s(low), lowScales, total);
    total = Simd.madd(f32x4.convert_i32x4_s(high), highScales, total);
  }
  return Simd.sumOfFloats(total) * (strip.codec.unit * strip.partner.codec.unit);
}

class Step {
  @inline static dot(a: usize, b: usize, at: u32, offsetA: v128, offsetB: v128): v128 {
    return i32x4.dot_i16x8_s(i16x8.sub(v128.load(a + at), offsetA), i16x8.sub(v128.load(b + at), offsetB));
  }
}

/** Two vectors have their blocks in the same slots, so their tiles multiply lane by lane. */
function dotTiles(a: Matrix, b: Matrix, tile: u32, tiles: u32, care: Care, scratch: usize): f32 {
  const strip = changetype<Strip>(scratch);
  const expandedA = scratch + 2 * STRIP_BYTES;
  const expandedB = expandedA + TILES * PANEL * BLOCK * 4;
  const areIntegers = a.codec.offset !== 0 && b.codec.offset !== 0;
  openStrip(strip, a, tile, tiles, min<u32>(a.group, areIntegers ? b.group : BLOCK));
  openStrip(strip.partner, b, tile, tiles, min<u32>(b.group, areIntegers ? a.group : BLOCK));
  if (areIntegers) {
    expandIntegers(strip, 2, expandedA);
    expandIntegers(strip.partner, 2, expandedB);
    return dotShorts(strip, expandedA, expandedB);
  }
  strip.care = care;
  strip.partner.care = care;
  expandFloats(strip, expandedA);
  expandFloats(strip.partner, expandedB);
  return dotFloats(expandedA, expandedB, tiles * PANEL);
}

/** `matrix` times `otherMatrix`, each of one row. The argument is the `Care`. */
export class DotMatrices {
  visit(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    const end = (first + count + PANEL - 1) / PANEL;
    let sum: f32 = 0;
    for (let tile = first / PANEL; tile < end; tile += TILES) {
      sum += dotTiles(job.matrix, job.otherMatrix, tile, min(TILES, end - tile), <Care>job.argument, chunk);
    }
    // The product of two scales can overflow or underflow where that of the values does not.
    if (!isFinite(sum) || abs(sum) < 1e-30) sum = dotValues(job, first, count, chunk);
    store<f64>(result, load<f64>(result) + sum);
  }
}
