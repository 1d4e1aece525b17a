// One row of binary32 operands times a panel that is decoded in registers.
//
// Zipped, the bytes of a word's values leave two of its rows in each vector, with two lanes for each row. The sums stay
// like that until a group ends, which saves a shuffle and keeps four of them in flight.

import { Matrix, PANEL } from "../abi";
import { Decode, Format, Tables } from "../formats/format";
import { Layout, TILE_BYTES, WORD_BYTES } from "../layout";
import { Bf16, Simd } from "../simd";
import { Bf16Weights } from "./bf16-weights";

class Direct {
  /** Adds four columns of two rows. */
  @inline static add(pairs: v128, halves: v128, x0: v128, x1: v128, sum: v128): v128 {
    return Simd.madd(Decode.second(pairs, halves), x1, Simd.madd(Decode.first(pairs), x0, sum));
  }

  /** Adds the sums of rows 0 and 1, and of 2 and 3, to four totals in memory. */
  @inline static flush(totals: usize, early: v128, late: v128, scales: v128): void {
    const sums = f32x4.add(Simd.evenLanes(early, late), Simd.oddLanes(early, late));
    v128.store(totals, Simd.madd(sums, scales, v128.load(totals)));
  }

  /**
   * Sums `a` and `b` are for the first four rows, and `c` and `d` for the last four. With `toBf16` only one `half` of the
   * panel is done, and they are for its elements and their powers of two.
   */
  @inline static run<F extends Format>(
    toBf16: bool,
    half: i32,
    matrix: Matrix,
    tile: u32,
    blocks: u32,
    x: usize,
    sums: usize,
  ): void {
    const format = changetype<F>(0);
    const lowTable = Tables.lowBytes(matrix.tables);
    const highTable = Tables.highBytes(matrix.tables);
    const mask = format.mask();
    const halves = Decode.highHalves();
    const powers = Bf16Weights.powersOfPair();
    let w = Layout.elements(matrix, tile) + half * 16;
    let scales = Layout.scales<F>(matrix, tile) + half * 4;
    for (const end = w + blocks * TILE_BYTES; w !== end; scales += PANEL) {
      const loaded = format.loadScales(scales);
      const tensorScale = f32x4.splat(matrix.tensorScale);
      const firstScales = format.scales(loaded, 0, tensorScale);
      const rounded = toBf16 ? Bf16.round(firstScales) : firstScales;
      const factor = toBf16 ? Bf16Weights.slope(firstScales, rounded) : firstScales;
      const otherFactor = toBf16 ? f32x4.sub(rounded, factor) : format.scales(loaded, 1, tensorScale);
      let a = f32x4.splat(0);
      let b = a;
      let c = a;
      let d = a;
      const groupEnd = w + (format.group() / 8) * WORD_BYTES;
      do {
        const word = v128.load(w);
        const otherWord = toBf16 ? word : v128.load(w, 16);
        let x0 = v128.load64_splat(x);
        let x1 = v128.load64_splat(x, 8);
        let codes = format.codes(mask, word, 0);
        let low = format.lookUp(lowTable, codes);
        let high = format.lookUp(highTable, codes);
        let early = Simd.zipBytes(low, high, 0);
        let late = Simd.zipBytes(low, high, 1);
        codes = format.codes(mask, otherWord, 0);
        low = format.lookUp(lowTable, codes);
        high = format.lookUp(highTable, codes);
        a = Direct.add(early, halves, x0, x1, a);
        b = Direct.add(late, halves, x0, x1, b);
        c = Direct.add(toBf16 ? v128.and(early, powers) : Simd.zipBytes(low, high, 0), halves, x0, x1, c);
        d = Direct.add(toBf16 ? v128.and(late, powers) : Simd.zipBytes(low, high, 1), halves, x0, x1, d);

        x0 = v128.load64_splat(x, 16);
        x1 = v128.load64_splat(x, 24);
        codes = format.codes(mask, word, 1);
        low = format.lookUp(lowTable, codes);
        high = format.lookUp(highTable, codes);
        early = Simd.zipBytes(low, high, 0);
        late = Simd.zipBytes(low, high, 1);
        codes = format.codes(mask, otherWord, 1);
        low = format.lookUp(lowTable, codes);
        high = format.lookUp(highTable, codes);
        a = Direct.add(early, halves, x0, x1, a);
        b = Direct.add(late, halves, x0, x1, b);
        c = Direct.add(toBf16 ? v128.and(early, powers) : Simd.zipBytes(low, high, 0), halves, x0, x1, c);
        d = Direct.add(toBf16 ? v128.and(late, powers) : Simd.zipBytes(low, high, 1), halves, x0, x1, d);
        x += 32;
        w += WORD_BYTES;
      } while (w !== groupEnd);

      Direct.flush(sums, a, b, factor);
      Direct.flush(toBf16 ? sums : sums + 16, c, d, otherFactor);
    }
  }
}

/** Adds `blocks` tiles' share to eight sums. `toBf16` rounds the weights, whose tensor scale must then be ordinary. */
export function oneRowFloats<F extends Format>(
  toBf16: bool,
  matrix: Matrix,
  tile: u32,
  blocks: u32,
  x: usize,
  sums: usize,
): void {
  if (!changetype<F>(0).fitsBf16() && toBf16) {
    for (let half = 0; half < 2; half++) Direct.run<F>(true, half, matrix, tile, blocks, x, sums + half * 16);
  } else {
    Direct.run<F>(false, 0, matrix, tile, blocks, x, sums);
  }
}
