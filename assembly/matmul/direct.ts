// Kernels for one or two operand rows. They decode a panel's tiles in registers, and add to eight sums for each row.

import { Matrix, PANEL } from "../abi";
import { Format, Tables } from "../formats/format";
import { Layout, TILE_BYTES, WORD_BYTES } from "../layout";
import { Bf16, Simd } from "../simd";
import { Multiplier, Ones, Shorts } from "./multipliers";

export class Sums {
  /** Adds integer sums to four totals. The weights' scale comes last, as it alone may be near the ends of the range. */
  @inline static add<M extends Multiplier>(sum: v128, ones: v128, xScale: v128, scales: v128, totals: v128): v128 {
    return Simd.madd(f32x4.mul(changetype<M>(0).toFloats(sum, ones), xScale), scales, totals);
  }
}

export class Weights {
  /** Column `column` of a `floatPair`, as binary32. */
  @inline static ofPair(pair: v128, highHalves: v128, column: i32): v128 {
    return column === 0 ? i32x4.shl(pair, 16) : v128.and(pair, highHalves);
  }

  @inline static highHalves(): v128 {
    return v128.load32_splat(memory.data<u32>([0xffff0000]));
  }
}

class Direct {
  /** Adds four columns: one step of bytes, or two of shorts. */
  @inline static quad<M extends Multiplier>(x: v128, nextX: v128, weights: v128, lowBytes: v128, sum: v128): v128 {
    const multiplier = changetype<M>(0);
    if (multiplier.columns() === 4) return multiplier.step(x, weights, sum);
    const half = multiplier.step(x, Shorts.widen(weights, lowBytes, 0), sum);
    return multiplier.step(nextX, Shorts.widen(weights, lowBytes, 1), half);
  }

  @inline static integers<F extends Format, M extends Multiplier>(
    rows: i32,
    group: u32,
    matrix: Matrix,
    tile: u32,
    x: usize,
    rowBytes: u32,
    sums: usize,
  ): void {
    const format = changetype<F>(0);
    const isShorts = changetype<M>(0).columns() === 2;
    const table = Tables.integers(matrix.tables);
    const mask = format.mask();
    const constant = isShorts ? Shorts.lowBytes() : Ones.load();
    const tensorScale = f32x4.splat(matrix.tensorScale);
    let w = Layout.elements(matrix, tile);
    let scales = Layout.scales<F>(matrix, tile);
    let x2 = x + rowBytes;
    let totalA = f32x4.splat(0);
    let totalB = totalA;
    const end = w + matrix.blocks * TILE_BYTES;
    do {
      let a = v128.load32_splat(x);
      let b = a;
      let a2 = rows > 1 ? v128.load32_splat(x2) : a;
      let b2 = a2;
      const groupEnd = w + (group / 8) * WORD_BYTES;
      do {
        const wordA = v128.load(w);
        const wordB = v128.load(w, 16);
        let weightsA = format.integers(table, mask, wordA, 0);
        let weightsB = format.integers(table, mask, wordB, 0);
        let step = v128.load32_splat(x, 4);
        let next = isShorts ? v128.load32_splat(x, 8) : step;
        a = Direct.quad<M>(step, next, weightsA, constant, a);
        b = Direct.quad<M>(step, next, weightsB, constant, b);
        if (rows > 1) {
          step = v128.load32_splat(x2, 4);
          a2 = Direct.quad<M>(step, step, weightsA, constant, a2);
          b2 = Direct.quad<M>(step, step, weightsB, constant, b2);
        }
        weightsA = format.integers(table, mask, wordA, 1);
        weightsB = format.integers(table, mask, wordB, 1);
        step = isShorts ? v128.load32_splat(x, 12) : v128.load32_splat(x, 8);
        next = isShorts ? v128.load32_splat(x, 16) : step;
        a = Direct.quad<M>(step, next, weightsA, constant, a);
        b = Direct.quad<M>(step, next, weightsB, constant, b);
        if (rows > 1) {
          step = v128.load32_splat(x2, 8);
          a2 = Direct.quad<M>(step, step, weightsA, constant, a2);
          b2 = Direct.quad<M>(step, step, weightsB, constant, b2);
        }
        w += WORD_BYTES;
        x += isShorts ? 16 : 8;
        x2 += 8;
      } while (w !== groupEnd);

      const loaded = format.loadScales(scales);
      const scalesA = format.scales(loaded, 0, tensorScale);
      const scalesB = format.scales(loaded, 1, tensorScale);
      let xScale = v128.load32_splat(x, 4);
      totalA = Sums.add<M>(a, constant, xScale, scalesA, totalA);
      totalB = Sums.add<M>(b, constant, xScale, scalesB, totalB);
      if (rows > 1) {
        xScale = v128.load32_splat(x2, 4);
        v128.store(sums, Sums.add<M>(a2, constant, xScale, scalesA, v128.load(sums, 32)), 32);
        v128.store(sums, Sums.add<M>(b2, constant, xScale, scalesB, v128.load(sums, 48)), 48);
      }
      x += 8;
      x2 += 8;
      if (group === format.group() || (end - w) % TILE_BYTES === 0) scales += PANEL;
    } while (w !== end);
    v128.store(sums, totalA);
    v128.store(sums, totalB, 16);
  }

  /** Adds two columns. */
  @inline static pair(toBf16: bool, pair: v128, highHalves: v128, scales: v128, x0: v128, x1: v128, sum: v128): v128 {
    let first = Weights.ofPair(pair, highHalves, 0);
    let second = Weights.ofPair(pair, highHalves, 1);
    if (toBf16) {
      first = Bf16.roundOrdinary(f32x4.mul(first, scales));
      second = Bf16.roundOrdinary(f32x4.mul(second, scales));
    }
    return Simd.madd(second, x1, Simd.madd(first, x0, sum));
  }

  @inline static floats<F extends Format>(
    toBf16: bool,
    matrix: Matrix,
    tile: u32,
    blocks: u32,
    x: usize,
    sums: usize,
  ): void {
    const format = changetype<F>(0);
    const low = Tables.lowBytes(matrix.tables);
    const high = Tables.highBytes(matrix.tables);
    const mask = format.mask();
    const halves = Weights.highHalves();
    let w = Layout.elements(matrix, tile);
    let scales = Layout.scales<F>(matrix, tile);
    const end = w + blocks * TILE_BYTES;
    do {
      const loaded = format.loadScales(scales);
      const scalesA = format.scales(loaded, 0, f32x4.splat(matrix.tensorScale));
      const scalesB = format.scales(loaded, 1, f32x4.splat(matrix.tensorScale));
      let a = f32x4.splat(0);
      let b = a;
      const groupEnd = w + (format.group() / 8) * WORD_BYTES;
      do {
        // Each word has a sum of its own, so that the additions of neighbouring words overlap.
        a = f32x4.add(a, Direct.word<F>(toBf16, low, high, mask, halves, scalesA, v128.load(w), x));
        b = f32x4.add(b, Direct.word<F>(toBf16, low, high, mask, halves, scalesB, v128.load(w, 16), x));
        w += WORD_BYTES;
        x += 32;
      } while (w !== groupEnd);
      v128.store(sums, toBf16 ? f32x4.add(a, v128.load(sums)) : Simd.madd(a, scalesA, v128.load(sums)));
      v128.store(sums, toBf16 ? f32x4.add(b, v128.load(sums, 16)) : Simd.madd(b, scalesB, v128.load(sums, 16)), 16);
      scales += PANEL;
    } while (w !== end);
  }

  @inline private static word<F extends Format>(
    toBf16: bool,
    low: v128,
    high: v128,
    mask: v128,
    halves: v128,
    scales: v128,
    word: v128,
    x: usize,
  ): v128 {
    const format = changetype<F>(0);
    let pair = format.floatPair(low, high, mask, word, 0);
    let sum = Direct.pair(toBf16, pair, halves, scales, v128.load32_splat(x), v128.load32_splat(x, 4), f32x4.splat(0));
    pair = format.floatPair(low, high, mask, word, 1);
    sum = Direct.pair(toBf16, pair, halves, scales, v128.load32_splat(x, 8), v128.load32_splat(x, 12), sum);
    pair = format.floatPair(low, high, mask, word, 2);
    sum = Direct.pair(toBf16, pair, halves, scales, v128.load32_splat(x, 16), v128.load32_splat(x, 20), sum);
    pair = format.floatPair(low, high, mask, word, 3);
    return Direct.pair(toBf16, pair, halves, scales, v128.load32_splat(x, 24), v128.load32_splat(x, 28), sum);
  }
}

/** A whole panel, from its first tile, times one operand row or, as bytes, two. */
export function directIntegers<F extends Format, M extends Multiplier>(
  rows: u32,
  group: u32,
  matrix: Matrix,
  tile: u32,
  x: usize,
  rowBytes: u32,
  sums: usize,
): void {
  const ownGroup = changetype<F>(0).group();
  if (changetype<M>(0).columns() === 4 && rows > 1) {
    if (ownGroup > 16 && group === 16) Direct.integers<F, M>(2, 16, matrix, tile, x, rowBytes, sums);
    else Direct.integers<F, M>(2, ownGroup, matrix, tile, x, rowBytes, sums);
  } else if (ownGroup > 16 && group === 16) Direct.integers<F, M>(1, 16, matrix, tile, x, rowBytes, sums);
  else Direct.integers<F, M>(1, ownGroup, matrix, tile, x, rowBytes, sums);
}

/** `blocks` tiles times one operand row. `toBf16` rounds the weights, whose tensor scale must then be ordinary. */
export function directFloats<F extends Format>(
  toBf16: bool,
  matrix: Matrix,
  tile: u32,
  blocks: u32,
  x: usize,
  sums: usize,
): void {
  if (!changetype<F>(0).fitsBf16() && toBf16) Direct.floats<F>(true, matrix, tile, blocks, x, sums);
  else Direct.floats<F>(false, matrix, tile, blocks, x, sums);
}
