// Dot products of vectors. Each tile's result is a binary64 sum.

import { BLOCK, Care, Matrix, PANEL, Rows, Walk } from "./abi";
import { CHUNK_BYTES, Chunk, decodeBlocks } from "./chunk";
import { LOW_BYTES } from "./constants";
import { IntegerDecoder } from "./decoders/decoder";
import { withIntegerDecoder } from "./decoders/dispatch";
import { Packing } from "./elements/packing";
import { Layout } from "./layout";
import { expandFloats } from "./matmul/floats";
import { Integers } from "./matmul/integers";
import { openStrip } from "./matmul/stage";
import { SCALES_BYTES, STRIP_BYTES, Strip } from "./matmul/strip";
import { readValues } from "./rows";
import { Simd } from "./simd";

/** Tiles that are expanded at a time. */
const TILES: u32 = 8;

/** Of `count` blocks. */
export function dotFloats(a: usize, b: usize, count: u32): f32 {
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

class Lanes {
  /**
   * The dot product of each lane's four bytes, less the offset, times `Lanes.gain`. Where the integers are one look-up,
   * the offset is taken off the table, and they are small enough for both sides to stay at the top of their shorts.
   */
  @inline static dot<D>(first: v128, second: v128, offset: v128): v128 {
    const isTable = isDefined(changetype<D>(0).isOneLookUp);
    const lowBytes = v128.load32_splat(LOW_BYTES);
    const a = isTable ? first : i8x16.sub(first, offset);
    const b = isTable ? second : i8x16.sub(second, offset);
    const even = i32x4.dot_i16x8_s(isTable ? i16x8.shl(a, 8) : Simd.widenSignedBytes(a, 0), i16x8.shl(b, 8));
    const odd = isTable ? v128.andnot(a, lowBytes) : Simd.widenSignedBytes(a, 1);
    return i32x4.add(even, i32x4.dot_i16x8_s(odd, v128.andnot(b, lowBytes)));
  }

  @inline static gain<D>(): f32 {
    return isDefined(changetype<D>(0).isOneLookUp) ? 65536 : 256;
  }

  /** The same for one `half` of the octets at `a` and `b`. */
  @inline static octet<D extends IntegerDecoder>(
    half: i32,
    a: usize,
    b: usize,
    toDoublingsA: usize,
    toDoublingsB: usize,
    extra: v128,
    nibbles: v128,
    table: v128,
    offset: v128,
  ): v128 {
    const wordA = Packing.word(changetype<D>(0).bits(), a, half);
    const wordB = Packing.word(changetype<D>(0).bits(), b, half);
    const firstA = Integers.bytes<D>(half, 0, wordA, a, toDoublingsA, extra, nibbles, table);
    const first = Lanes.dot<D>(
      firstA,
      Integers.bytes<D>(half, 0, wordB, b, toDoublingsB, extra, nibbles, table),
      offset,
    );
    const secondA = Integers.bytes<D>(half, 1, wordA, a, toDoublingsA, extra, nibbles, table);
    return i32x4.add(
      first,
      Lanes.dot<D>(secondA, Integers.bytes<D>(half, 1, wordB, b, toDoublingsB, extra, nibbles, table), offset),
    );
  }
}

/** Stores the dot product of a strip and its partner, which have the same decoder of bytes, as a binary32. */
class DotBytes {
  run<D extends IntegerDecoder>(strip: Strip, _x: usize, result: usize, _rows: u32): void {
    const bits = changetype<D>(0).bits();
    const lookUps = strip.codec.lookUps;
    const extra = v128.load(lookUps, 64);
    const nibbles = Packing.nibbleMask();
    const offset = i8x16.splat(<i8>strip.codec.offset);
    const table = isDefined(changetype<D>(0).isOneLookUp) ? i8x16.sub(v128.load(lookUps), offset) : v128.load(lookUps);
    const toDoublingsA = strip.toDoublings;
    const toDoublingsB = strip.partner.toDoublings;
    const groupBytes = strip.group * bits;
    let total = f32x4.splat(0);
    for (let a = strip.begin, b = strip.partner.begin, scales = strip.scales; a !== strip.end; scales += SCALES_BYTES) {
      let low = i32x4.splat(0);
      let high = low;
      for (const end = a + groupBytes; a !== end; a += Layout.octetBytes(bits), b += Layout.octetBytes(bits)) {
        low = i32x4.add(low, Lanes.octet<D>(0, a, b, toDoublingsA, toDoublingsB, extra, nibbles, table, offset));
        high = i32x4.add(high, Lanes.octet<D>(1, a, b, toDoublingsA, toDoublingsB, extra, nibbles, table, offset));
      }
      const lowScales = f32x4.mul(v128.load(scales), v128.load(scales, STRIP_BYTES));
      const highScales = f32x4.mul(v128.load(scales, 16), v128.load(scales, STRIP_BYTES + 16));
      total = Simd.madd(f32x4.convert_i32x4_s(low), lowScales, total);
      total = Simd.madd(f32x4.convert_i32x4_s(high), highScales, total);
    }
    store<f32>(result, Simd.sumOfFloats(total) * ((strip.codec.unit * strip.partner.codec.unit) / Lanes.gain<D>()));
  }
}

/** Two vectors have their blocks in the same slots, so their tiles multiply lane by lane. */
function dotTiles(a: Matrix, b: Matrix, tile: u32, tiles: u32, care: Care, scratch: usize): f32 {
  const strip = changetype<Strip>(scratch);
  const expandedA = scratch + 2 * STRIP_BYTES;
  const expandedB = expandedA + TILES * PANEL * BLOCK * 4;
  if (a.codec.decoder === b.codec.decoder && a.codec.offset !== 0) {
    openStrip(strip, a, tile, tiles, min(a.group, b.group));
    openStrip(strip.partner, b, tile, tiles, strip.group);
    withIntegerDecoder<DotBytes>(strip, 0, expandedA, 0);
    return load<f32>(expandedA);
  }
  let sum: f32 = 0;
  strip.care = care;
  strip.partner.care = care;
  for (const end = tile + tiles; tile < end; tile += TILES) {
    openStrip(strip, a, tile, min(TILES, end - tile), min<u32>(a.group, BLOCK));
    openStrip(strip.partner, b, tile, strip.blocks, min<u32>(b.group, BLOCK));
    expandFloats(strip, expandedA);
    expandFloats(strip.partner, expandedB);
    sum += dotFloats(expandedA, expandedB, strip.blocks * PANEL);
  }
  return sum;
}

/** `matrix` times `otherMatrix`, each of one row. The argument is the `Care`. */
export class DotMatrices {
  visit(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    const a = job.matrix;
    const b = job.otherMatrix;
    const tiles = (count + PANEL - 1) / PANEL;
    const hasNarrowCells = min(a.group, b.group) < 8;
    let sum: f32 = hasNarrowCells ? 0 : dotTiles(a, b, first / PANEL, tiles, <Care>job.argument, chunk);
    // The product of two scales can overflow or underflow where that of the values does not.
    if (hasNarrowCells || !isFinite(sum) || abs(sum) < 1e-30) sum = dotValues(job, first, count, chunk);
    store<f64>(result, load<f64>(result) + sum);
  }
}
