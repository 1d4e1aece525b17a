// Choosing and decoding the scales of block-scales.ts.

import { BLOCK, Codec, Matrix, ScaleRule, Scaling } from "../abi";
import { Magnitudes } from "../simd";
import { BlockScale, E4m3Scale, E8m0Scale, F16Scale } from "./block-scales";
import { searchScales } from "./search";

/** Stores each group's code, and its argument for `unscale`. May read three groups past the last. */
function chooseScales<S extends BlockScale>(
  codec: Codec,
  tensorScale: f32,
  rule: ScaleRule,
  values: usize,
  end: usize,
  scaleCodes: usize,
  factors: usize,
): void {
  const scale = changetype<S>(0);
  const tensorScales = f32x4.splat(tensorScale);
  for (; values < end; values += 16 * scale.group(), scaleCodes += 4 * scale.codeBytes(), factors += 16) {
    const largest = Magnitudes.ofFourGroups(values, scale.group());
    let codes = scale.choose(largest, rule, codec, tensorScales);
    if (isDefined(scale.lowestCode)) {
      if (rule === ScaleRule.search) codes = searchScales<S>(codec, values, codes, largest, tensorScales);
    }
    const shorts = i16x8.narrow_i32x4_s(codes, codes);
    v128.store64_lane(scaleCodes, scale.codeBytes() === 2 ? shorts : i8x16.narrow_i16x8_u(shorts, shorts), 0);
    v128.store(factors, scale.factors(codes, largest, tensorScales));
  }
}

function unscale<S extends BlockScale>(values: usize, end: usize, factors: usize, to: usize): void {
  const scale = changetype<S>(0);
  for (let column: u32 = 0; values !== end; values += 64, to += 64, column += 16) {
    const factor = v128.load32_splat(factors + (column / scale.group()) * 4);
    v128.store(to, scale.unscale(v128.load(values), factor));
    v128.store(to, scale.unscale(v128.load(values, 16), factor), 16);
    v128.store(to, scale.unscale(v128.load(values, 32), factor), 32);
    v128.store(to, scale.unscale(v128.load(values, 48), factor), 48);
  }
}

/** Stores the scale codes of `count` blocks, and their values in the elements' range. `factors` is working memory. */
export function unscaleBlocks(
  matrix: Matrix,
  rule: ScaleRule,
  isExact: bool,
  values: usize,
  count: u32,
  scaleCodes: usize,
  factors: usize,
  to: usize,
): void {
  const end = values + count * BLOCK * 4;
  if (matrix.scaling === Scaling.e8m0) {
    chooseScales<E8m0Scale>(matrix.codec, 1, rule, values, end, scaleCodes, factors);
    unscale<E8m0Scale>(values, end, factors, to);
  } else if (matrix.scaling === Scaling.e4m3) {
    chooseScales<E4m3Scale>(matrix.codec, matrix.tensorScale, rule, values, end, scaleCodes, factors);
    unscale<E4m3Scale>(values, end, factors, to);
  } else {
    chooseScales<F16Scale>(matrix.codec, 1, rule, values, end, scaleCodes, factors);
    if (!isExact) {
      unscale<F16Scale>(values, end, factors, to);
      return;
    }
    decode<F16Scale>(scaleCodes, count, 1, factors, 32);
    for (let at = factors; at < factors + count * 4; at += 16) v128.store(at, F16Scale.reciprocal(v128.load(at)));
    // That one just multiplies.
    unscale<E8m0Scale>(values, end, factors, to);
  }
}

function decode<S extends BlockScale>(codes: usize, count: u32, tensorScale: f32, to: usize, stride: u32): void {
  const scale = changetype<S>(0);
  const tensorScales = f32x4.splat(tensorScale);
  for (const end = codes + count * scale.codeBytes(); codes < end; codes += 8 * scale.codeBytes(), to += stride) {
    const converted = scale.convert(scale.codeBytes() === 2 ? v128.load(codes) : v128.load8x8_u(codes));
    v128.store(to, scale.scales(converted, 0, tensorScales));
    v128.store(to, scale.scales(converted, 1, tensorScales), 16);
  }
}

/** Writes the multipliers for `count` codes, rounded up to eight, with `stride` bytes from one eight to the next. */
export function decodeBlockScales(matrix: Matrix, codes: usize, count: u32, to: usize, stride: u32): void {
  if (matrix.scaling === Scaling.e8m0) decode<E8m0Scale>(codes, count, 1, to, stride);
  else if (matrix.scaling === Scaling.e4m3) decode<E4m3Scale>(codes, count, matrix.tensorScale, to, stride);
  else decode<F16Scale>(codes, count, 1, to, stride);
}

/** Multiplies `count` blocks by a scale for each `group` of 16 or 32 values. */
export function applyScales(values: usize, count: u32, scales: usize, group: u32): void {
  const toSecond: u32 = group === 16 ? 4 : 0;
  for (const end = values + count * BLOCK * 4; values !== end; values += BLOCK * 4, scales += 4 + toSecond) {
    Sixteen.multiply(values, v128.load32_splat(scales));
    Sixteen.multiply(values + 64, v128.load32_splat(scales + toSecond));
  }
}

class Sixteen {
  @inline static multiply(values: usize, scale: v128): void {
    v128.store(values, f32x4.mul(v128.load(values), scale));
    v128.store(values, f32x4.mul(v128.load(values, 16), scale), 16);
    v128.store(values, f32x4.mul(v128.load(values, 32), scale), 32);
    v128.store(values, f32x4.mul(v128.load(values, 48), scale), 48);
  }
}
