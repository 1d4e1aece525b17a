// Dot products of vectors. Each tile's result is a binary64 sum.

import { BLOCK, Matrix, PANEL, Rows, Walk } from "./abi";
import { CHUNK_BYTES, Chunk, decodeBlocks } from "./chunk";
import { dispatch } from "./formats/dispatch";
import { Decode, Format, Tables } from "./formats/format";
import { Layout, WORD_BYTES } from "./layout";
import { readValues } from "./rows";
import { Simd } from "./simd";
import { Walker } from "./walk";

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

function valuesOf<F extends Format>(rows: Rows, matrix: Matrix, first: u32, count: u32, chunk: usize): usize {
  if (changetype<usize>(rows) !== 0) return readValues(rows, first, count, Chunk.values(chunk));
  decodeBlocks<F>(chunk, matrix, first, count, Chunk.values(chunk));
  return Chunk.values(chunk);
}

/** `otherRows` times `rows`, or times `matrix` if there is no `rows`. */
export class DotWithValues {
  visit<F extends Format>(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    const a = valuesOf<F>(job.rows, job.matrix, first, count, chunk);
    const b = readValues(job.otherRows, first, count, Chunk.values(chunk + CHUNK_BYTES));
    store<f64>(result, load<f64>(result) + dotFloats(a, b, count));
  }
}

class Lanes {
  /** Adds 65536 times the dot product of each lane's four signed bytes. A block's total stays below 2^29. */
  @inline static dot(a: v128, b: v128, highBytes: v128, sum: v128): v128 {
    const even = i32x4.dot_i16x8_s(i16x8.shl(a, 8), i16x8.shl(b, 8));
    return i32x4.add(i32x4.add(sum, even), i32x4.dot_i16x8_s(v128.and(a, highBytes), v128.and(b, highBytes)));
  }

  @inline static signedTable(matrix: Matrix): v128 {
    return i8x16.sub(Tables.integers(matrix.tables), i8x16.splat(<i8>Tables.offset(matrix.tables)));
  }
}

/** Two vectors have their blocks in the same slots, so their tiles multiply lane by lane, in integers. */
function dotTiles<A extends Format, B extends Format>(a: Matrix, b: Matrix, firstTile: u32, endTile: u32): f32 {
  const formatA = changetype<A>(0);
  const formatB = changetype<B>(0);
  const group = min(formatA.group(), formatB.group());
  const tableA = Lanes.signedTable(a);
  const tableB = Lanes.signedTable(b);
  const maskA = formatA.mask();
  const maskB = formatB.mask();
  const highBytes = v128.load32_splat(memory.data<u32>([0xff00ff00]));
  const tensorScaleA = f32x4.splat(a.tensorScale);
  const tensorScaleB = f32x4.splat(b.tensorScale);
  let atA = Layout.elements(a, firstTile);
  let atB = Layout.elements(b, firstTile);
  let total = f32x4.splat(0);
  for (let tile = firstTile; tile < endTile; tile++) {
    const scalesA = Layout.scales<A>(a, tile);
    const scalesB = Layout.scales<B>(b, tile);
    for (let column: u32 = 0; column < <u32>BLOCK; column += group) {
      let low = i32x4.splat(0);
      let high = low;
      for (const end = atA + (group / 8) * WORD_BYTES; atA !== end; atA += WORD_BYTES, atB += WORD_BYTES) {
        let x = v128.load(atA);
        let y = v128.load(atB);
        low = Lanes.dot(
          Decode.integers<A>(tableA, maskA, x, 0),
          Decode.integers<B>(tableB, maskB, y, 0),
          highBytes,
          low,
        );
        low = Lanes.dot(
          Decode.integers<A>(tableA, maskA, x, 1),
          Decode.integers<B>(tableB, maskB, y, 1),
          highBytes,
          low,
        );
        x = v128.load(atA, 16);
        y = v128.load(atB, 16);
        high = Lanes.dot(
          Decode.integers<A>(tableA, maskA, x, 0),
          Decode.integers<B>(tableB, maskB, y, 0),
          highBytes,
          high,
        );
        high = Lanes.dot(
          Decode.integers<A>(tableA, maskA, x, 1),
          Decode.integers<B>(tableB, maskB, y, 1),
          highBytes,
          high,
        );
      }
      const loadedA = formatA.loadScales(scalesA + (column / formatA.group()) * PANEL);
      const loadedB = formatB.loadScales(scalesB + (column / formatB.group()) * PANEL);
      const lowScales = f32x4.mul(formatA.scales(loadedA, 0, tensorScaleA), formatB.scales(loadedB, 0, tensorScaleB));
      const highScales = f32x4.mul(formatA.scales(loadedA, 1, tensorScaleA), formatB.scales(loadedB, 1, tensorScaleB));
      total = Simd.madd(f32x4.convert_i32x4_s(low), lowScales, total);
      total = Simd.madd(f32x4.convert_i32x4_s(high), highScales, total);
    }
  }
  return Simd.sumOfFloats(total) * ((Tables.unit(a.tables) * Tables.unit(b.tables)) / 65536);
}

class DotWithMatrix<A extends Format> {
  visit<B extends Format>(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    let sum = dotTiles<A, B>(job.matrix, job.otherMatrix, first / PANEL, (first + count + PANEL - 1) / PANEL);
    if (!isFinite(sum) || abs(sum) < 1e-30) {
      // The product of two scales can overflow or underflow where that of the values does not.
      const other = chunk + CHUNK_BYTES;
      decodeBlocks<A>(chunk, job.matrix, first, count, Chunk.values(chunk));
      decodeBlocks<B>(other, job.otherMatrix, first, count, Chunk.values(other));
      sum = dotFloats(Chunk.values(chunk), Chunk.values(other), count);
    }
    store<f64>(result, load<f64>(result) + sum);
  }
}

/** `matrix` times `otherMatrix`, each of one row. */
export class DotMatrices {
  run<A extends Format>(job: Walk, tile: u32, scratch: usize): void {
    dispatch<Walker<DotWithMatrix<A>>, Walk>(job.otherMatrix.decoder, job, tile, scratch);
  }
}
