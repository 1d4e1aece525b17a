// One row of integer operands times two panels that are decoded in registers. Memory serves two streams faster than one.

import { Matrix, PANEL } from "../abi";
import { Decode, Format, Tables } from "../formats/format";
import { Layout, TILE_BYTES, WORD_BYTES } from "../layout";
import { Multiplier, Ones, Shorts, Sums } from "./multipliers";

class Direct {
  /** Adds four columns: one step of bytes, or two of shorts. */
  @inline static quad<M extends Multiplier>(x: v128, nextX: v128, weights: v128, lowBytes: v128, sum: v128): v128 {
    const multiplier = changetype<M>(0);
    if (multiplier.columns() === 4) return multiplier.step(x, weights, sum);
    const half = multiplier.step(x, Shorts.widen(weights, lowBytes, 0), sum);
    return multiplier.step(nextX, Shorts.widen(weights, lowBytes, 1), half);
  }

  /** Adds a word: the eight columns at `x`. */
  @inline static word<F extends Format, M extends Multiplier>(
    table: v128,
    mask: v128,
    lowBytes: v128,
    word: v128,
    x0: v128,
    x1: v128,
    x2: v128,
    x3: v128,
    sum: v128,
  ): v128 {
    const even = Direct.quad<M>(x0, x1, Decode.integers<F>(table, mask, word, 0), lowBytes, sum);
    return Direct.quad<M>(x2, x3, Decode.integers<F>(table, mask, word, 1), lowBytes, even);
  }

  /** Sums `a` and `b` are the first panel's, and `c` and `d` the other's. */
  @inline static run<F extends Format, M extends Multiplier>(
    group: u32,
    matrix: Matrix,
    tile: u32,
    otherMatrix: Matrix,
    otherTile: u32,
    x: usize,
    sums: usize,
    otherSums: usize,
  ): void {
    const format = changetype<F>(0);
    const isShorts = changetype<M>(0).columns() === 2;
    const table = Tables.integers(matrix.tables);
    const mask = format.mask();
    const constant = isShorts ? Shorts.lowBytes() : Ones.load();
    const tensorScale = f32x4.splat(matrix.tensorScale);
    let w = Layout.elements(matrix, tile);
    let otherW = Layout.elements(otherMatrix, otherTile);
    let scales = Layout.scales<F>(matrix, tile);
    const toOtherScales = Layout.scales<F>(otherMatrix, otherTile) - scales;
    const end = w + matrix.blocks * TILE_BYTES;
    let totalA = v128.load(sums);
    let totalB = v128.load(sums, 16);
    do {
      let a = v128.load32_splat(x);
      let b = a;
      let c = a;
      let d = c;
      const groupEnd = w + (group / 8) * WORD_BYTES;
      do {
        const x0 = v128.load32_splat(x, 4);
        const x1 = v128.load32_splat(x, 8);
        const x2 = isShorts ? v128.load32_splat(x, 12) : x1;
        const x3 = isShorts ? v128.load32_splat(x, 16) : x1;
        a = Direct.word<F, M>(table, mask, constant, v128.load(w), x0, x1, x2, x3, a);
        b = Direct.word<F, M>(table, mask, constant, v128.load(w, 16), x0, x1, x2, x3, b);
        c = Direct.word<F, M>(table, mask, constant, v128.load(otherW), x0, x1, x2, x3, c);
        d = Direct.word<F, M>(table, mask, constant, v128.load(otherW, 16), x0, x1, x2, x3, d);
        otherW += WORD_BYTES;
        w += WORD_BYTES;
        x += isShorts ? 16 : 8;
      } while (w !== groupEnd);

      const xScale = v128.load32_splat(x, 4);
      let loaded = format.loadScales(scales);
      let scalesA = format.scales(loaded, 0, tensorScale);
      let scalesB = format.scales(loaded, 1, tensorScale);
      totalA = Sums.plus<M>(totalA, a, constant, xScale, scalesA);
      totalB = Sums.plus<M>(totalB, b, constant, xScale, scalesB);
      loaded = format.loadScales(scales + toOtherScales);
      scalesA = format.scales(loaded, 0, tensorScale);
      scalesB = format.scales(loaded, 1, tensorScale);
      Sums.add<M>(otherSums, c, d, constant, xScale, scalesA, scalesB);
      x += 8;
      if (group === format.group() || (end - w) % TILE_BYTES === 0) scales += PANEL;
    } while (w !== end);
    v128.store(sums, totalA);
    v128.store(sums, totalB, 16);
  }
}

/** Adds two panels times one operand row to eight sums each. A panel is a matrix and its first tile there. */
export function oneRowIntegers<F extends Format, M extends Multiplier>(
  group: u32,
  matrix: Matrix,
  tile: u32,
  otherMatrix: Matrix,
  otherTile: u32,
  x: usize,
  sums: usize,
  otherSums: usize,
): void {
  if (changetype<F>(0).group() === 32 && group === 32) {
    Direct.run<F, M>(32, matrix, tile, otherMatrix, otherTile, x, sums, otherSums);
  } else {
    Direct.run<F, M>(16, matrix, tile, otherMatrix, otherTile, x, sums, otherSums);
  }
}
