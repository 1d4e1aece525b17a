// Decoding a run of tiles into a buffer that stays in the first-level cache, for the panel kernel.
//
// The buffer holds two vectors for each step. As integers, each group's steps are followed by two vectors of scales.
// As floats, the weights are already scaled: they are exactly what `dequantize` gives.

import { Matrix, PANEL } from "../abi";
import { Format, Tables } from "../formats/format";
import { Layout, TILE_BYTES, WORD_BYTES } from "../layout";
import { Bf16 } from "../simd";
import { Weights } from "./direct";
import { Multiplier, Shorts } from "./multipliers";

class Expand {
  /** Stores four columns of four rows, leaving room for the other four rows. */
  @inline static quad(isShorts: bool, to: usize, bytes: v128, lowBytes: v128): void {
    v128.store(to, isShorts ? Shorts.widen(bytes, lowBytes, 0) : bytes);
    if (isShorts) v128.store(to, Shorts.widen(bytes, lowBytes, 1), 32);
  }

  @inline static pair(to: usize, pair: v128, highHalves: v128, scales: v128): void {
    v128.store(to, f32x4.mul(Weights.ofPair(pair, highHalves, 0), scales));
    v128.store(to, f32x4.mul(Weights.ofPair(pair, highHalves, 1), scales), 32);
  }

  @inline static word<F extends Format>(
    to: usize,
    low: v128,
    high: v128,
    mask: v128,
    halves: v128,
    scales: v128,
    word: v128,
  ): void {
    const format = changetype<F>(0);
    Expand.pair(to, format.floatPair(low, high, mask, word, 0), halves, scales);
    Expand.pair(to + 64, format.floatPair(low, high, mask, word, 1), halves, scales);
    Expand.pair(to + 128, format.floatPair(low, high, mask, word, 2), halves, scales);
    Expand.pair(to + 192, format.floatPair(low, high, mask, word, 3), halves, scales);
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
      Expand.quad(isShorts, to, format.integers(table, mask, wordA, 0), lowBytes);
      Expand.quad(isShorts, to + 16, format.integers(table, mask, wordB, 0), lowBytes);
      Expand.quad(isShorts, to + quadBytes, format.integers(table, mask, wordA, 1), lowBytes);
      Expand.quad(isShorts, to + (quadBytes + 16), format.integers(table, mask, wordB, 1), lowBytes);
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

export function expandFloats<F extends Format>(toBf16: bool, matrix: Matrix, tile: u32, blocks: u32, buffer: usize): void {
  const format = changetype<F>(0);
  const low = Tables.lowBytes(matrix.tables);
  const high = Tables.highBytes(matrix.tables);
  const mask = format.mask();
  const halves = Weights.highHalves();
  const tensorScale = f32x4.splat(matrix.tensorScale);
  let w = Layout.elements(matrix, tile);
  let scales = Layout.scales<F>(matrix, tile);
  let to = buffer;
  for (const end = w + blocks * TILE_BYTES; w !== end; scales += PANEL) {
    const loaded = format.loadScales(scales);
    const scalesA = format.scales(loaded, 0, tensorScale);
    const scalesB = format.scales(loaded, 1, tensorScale);
    for (const groupEnd = w + (format.group() / 8) * WORD_BYTES; w !== groupEnd; w += WORD_BYTES, to += 256) {
      Expand.word<F>(to, low, high, mask, halves, scalesA, v128.load(w));
      Expand.word<F>(to + 16, low, high, mask, halves, scalesB, v128.load(w, 16));
    }
  }
  if (!format.fitsBf16() && toBf16) Bf16.roundAll(buffer, to);
}
