// Decoding a run of tiles into a buffer that stays in the first-level cache, for the panel kernel.
//
// The buffer holds two vectors for each step. As integers, each group's steps are followed by two vectors of scales.
// As floats, the weights are already scaled: they are exactly what `dequantize` gives.

import { BLOCK, Matrix, ORDINARY_EXPONENT, PANEL } from "../abi";
import { Decode, Format, Tables } from "../formats/format";
import { Layout, TILE_BYTES, WORD_BYTES } from "../layout";
import { Bf16, Simd } from "../simd";
import { Bf16Weights } from "./bf16-weights";
import { Multiplier, Shorts } from "./multipliers";

class Expand {
  /** Stores four columns of four rows, leaving room for the other four rows. */
  @inline static quad(isShorts: bool, to: usize, bytes: v128, lowBytes: v128): void {
    v128.store(to, isShorts ? Shorts.widen(bytes, lowBytes, 0) : bytes);
    if (isShorts) v128.store(to, Shorts.widen(bytes, lowBytes, 1), 32);
  }

  @inline static scaled(toBf16: bool, elements: v128, factor: v128, rest: v128): v128 {
    return toBf16 ? Bf16Weights.of(elements, factor, rest) : f32x4.mul(elements, factor);
  }

  /** The same for floats. */
  @inline static floatQuad<F extends Format>(
    toBf16: bool,
    to: usize,
    lowTable: v128,
    highTable: v128,
    halves: v128,
    factor: v128,
    rest: v128,
    codes: v128,
  ): void {
    const low = changetype<F>(0).lookUp(lowTable, codes);
    const high = changetype<F>(0).lookUp(highTable, codes);
    const early = Simd.zipBytes(low, high, 0);
    const late = Simd.zipBytes(low, high, 1);
    v128.store(to, Expand.scaled(toBf16, Decode.first(early), factor, rest));
    v128.store(to, Expand.scaled(toBf16, Decode.first(late), factor, rest), 32);
    v128.store(to, Expand.scaled(toBf16, Decode.second(early, halves), factor, rest), 64);
    v128.store(to, Expand.scaled(toBf16, Decode.second(late, halves), factor, rest), 96);
  }

  @inline static floats<F extends Format>(toBf16: bool, matrix: Matrix, tile: u32, blocks: u32, to: usize): void {
    const format = changetype<F>(0);
    const low = Tables.lowBytes(matrix.tables);
    const high = Tables.highBytes(matrix.tables);
    const mask = format.mask();
    const halves = Decode.highHalves();
    const splitter = Decode.splitter();
    const tensorScale = f32x4.splat(matrix.tensorScale);
    let w = Layout.elements(matrix, tile);
    let scales = Layout.scales<F>(matrix, tile);
    for (const end = w + blocks * TILE_BYTES; w !== end; scales += PANEL) {
      const loaded = format.loadScales(scales);
      const scalesA = format.scales(loaded, 0, tensorScale);
      const scalesB = format.scales(loaded, 1, tensorScale);
      const roundedA = toBf16 ? Bf16.round(scalesA) : scalesA;
      const roundedB = toBf16 ? Bf16.round(scalesB) : scalesB;
      const factorA = toBf16 ? Bf16Weights.slope(scalesA, roundedA) : scalesA;
      const factorB = toBf16 ? Bf16Weights.slope(scalesB, roundedB) : scalesB;
      const restA = f32x4.sub(roundedA, factorA);
      const restB = f32x4.sub(roundedB, factorB);
      for (const groupEnd = w + (format.group() / 8) * WORD_BYTES; w !== groupEnd; w += WORD_BYTES, to += 256) {
        const wordA = Decode.split(v128.load(w), splitter);
        const wordB = Decode.split(v128.load(w, 16), splitter);
        Expand.floatQuad<F>(toBf16, to, low, high, halves, factorA, restA, format.codes(mask, wordA, 0));
        Expand.floatQuad<F>(toBf16, to + 16, low, high, halves, factorB, restB, format.codes(mask, wordB, 0));
        Expand.floatQuad<F>(toBf16, to + 128, low, high, halves, factorA, restA, format.codes(mask, wordA, 1));
        Expand.floatQuad<F>(toBf16, to + 144, low, high, halves, factorB, restB, format.codes(mask, wordB, 1));
      }
    }
  }
}

export function expandIntegers<F extends Format, M extends Multiplier>(
  group: u32,
  matrix: Matrix,
  tile: u32,
  blocks: u32,
  to: usize,
): void {
  const format = changetype<F>(0);
  const isShorts = changetype<M>(0).columns() === 2;
  const quadBytes: u32 = isShorts ? 64 : 32;
  const table = Tables.integers(matrix.tables);
  const mask = format.mask();
  const lowBytes = Shorts.lowBytes();
  const tensorScale = f32x4.splat(matrix.tensorScale);
  let w = Layout.elements(matrix, tile);
  let scales = Layout.scales<F>(matrix, tile);
  const end = w + blocks * TILE_BYTES;
  do {
    const groupEnd = w + (group / 8) * WORD_BYTES;
    do {
      const wordA = v128.load(w);
      const wordB = v128.load(w, 16);
      Expand.quad(isShorts, to, Decode.integers<F>(table, mask, wordA, 0), lowBytes);
      Expand.quad(isShorts, to + 16, Decode.integers<F>(table, mask, wordB, 0), lowBytes);
      Expand.quad(isShorts, to + quadBytes, Decode.integers<F>(table, mask, wordA, 1), lowBytes);
      Expand.quad(isShorts, to + (quadBytes + 16), Decode.integers<F>(table, mask, wordB, 1), lowBytes);
      w += WORD_BYTES;
      to += 2 * quadBytes;
    } while (w !== groupEnd);
    const loaded = format.loadScales(scales);
    v128.store(to, format.scales(loaded, 0, tensorScale));
    v128.store(to, format.scales(loaded, 1, tensorScale), 16);
    to += 32;
    if (group === format.group() || (end - w) % TILE_BYTES === 0) scales += PANEL;
  } while (w !== end);
}

export function expandFloats<F extends Format>(toBf16: bool, matrix: Matrix, tile: u32, blocks: u32, to: usize): void {
  const rounds = toBf16 && !changetype<F>(0).fitsBf16();
  const exponent = ((reinterpret<i32>(matrix.tensorScale) >> 23) & 0xff) - 127;
  if (!changetype<F>(0).fitsBf16() && rounds && abs(exponent) <= ORDINARY_EXPONENT) {
    Expand.floats<F>(true, matrix, tile, blocks, to);
  } else {
    Expand.floats<F>(false, matrix, tile, blocks, to);
    if (rounds) Bf16.roundAll(to, to, blocks * BLOCK * PANEL * 4);
  }
}
