// What the kernels of language models do to runs of binary32 values. Counts are multiples of four unless they say not.

import { Simd } from "../simd";

/** log2(e), 1.5 · 2^23 + 127, -ln 2 in two parts, and the bounds. Then 1/6!, 1/5! and so on: e^x to 2^-22 on ±ln(2)/2. */
const EXP = memory.data<f32>([
  <f32>Math.LOG2E,
  12583039,
  -0.693359375,
  2.1219444e-4,
  -32,
  60,
  1.3888889e-3,
  8.333334e-3,
  4.1666668e-2,
  0.16666667,
  0.5,
  1,
]);
const MINUS_INFINITY = memory.data<u32>([0xff800000]);

export class Vectors {
  /** e^min(x, 60), or 0 below e^-32, which keeps its products normal. NaN stays NaN. */
  @inline static exp(x: v128): v128 {
    const pusher = v128.load32_splat(EXP, 4);
    const lowest = v128.load32_splat(EXP, 16);
    const one = v128.load32_splat(EXP, 44);
    const clamped = f32x4.pmin(f32x4.pmax(x, lowest), v128.load32_splat(EXP, 20));
    // The sum's low bits are the exponent field of the nearest power of two.
    const pushed = Simd.madd(clamped, v128.load32_splat(EXP), pusher);
    const power = f32x4.sub(pushed, pusher);
    const rest = Simd.madd(power, v128.load32_splat(EXP, 12), Simd.madd(power, v128.load32_splat(EXP, 8), clamped));
    let series = Simd.madd(v128.load32_splat(EXP, 24), rest, v128.load32_splat(EXP, 28));
    series = Simd.madd(series, rest, v128.load32_splat(EXP, 32));
    series = Simd.madd(series, rest, v128.load32_splat(EXP, 36));
    series = Simd.madd(series, rest, v128.load32_splat(EXP, 40));
    series = Simd.madd(Simd.madd(series, rest, one), rest, one);
    return v128.andnot(f32x4.mul(series, i32x4.shl(pushed, 23)), f32x4.lt(x, lowest));
  }

  @inline static minusInfinity(): v128 {
    return v128.load32_splat(MINUS_INFINITY);
  }

  /** The largest lane, in every lane. */
  @inline static maxOfLanes(v: v128): v128 {
    const pairs = f32x4.pmax(v, f32x4.shuffle(v, v, 2, 3, 0, 1));
    return f32x4.pmax(pairs, f32x4.shuffle(pairs, pairs, 1, 0, 3, 2));
  }
}

export function scale(to: usize, from: usize, count: u32, factor: f32): void {
  const factors = f32x4.splat(factor);
  for (const end = from + count * 4; from !== end; from += 16, to += 16) {
    v128.store(to, f32x4.mul(v128.load(from), factors));
  }
}

export function addScaled(to: usize, from: usize, count: u32, factor: f32): void {
  const factors = f32x4.splat(factor);
  for (const end = from + count * 4; from !== end; from += 16, to += 16) {
    v128.store(to, Simd.madd(v128.load(from), factors, v128.load(to)));
  }
}

export function rmsNorm(to: usize, from: usize, count: u32, weights: usize, epsilon: f32): void {
  const bytes = count * 4;
  let squares = f32x4.splat(0);
  for (let at: u32 = 0; at !== bytes; at += 16) {
    const x = v128.load(from + at);
    squares = Simd.madd(x, x, squares);
  }
  const meanSquare = Simd.sumOfFloats(squares) / <f32>count;
  // After an overflow the factor would be 0, and the row would look ordinary.
  const factor = f32x4.splat(isFinite(meanSquare) ? <f32>1 / sqrt(meanSquare + epsilon) : f32.NaN);
  for (let at: u32 = 0; at !== bytes; at += 16) {
    v128.store(to + at, f32x4.mul(f32x4.mul(v128.load(from + at), factor), v128.load(weights + at)));
  }
}

/** The first of the largest among any number of values. NaN counts as the smallest. */
export function indexOfLargest(values: usize, count: u32): u32 {
  let best: u32 = 0;
  let largest = f32.NEGATIVE_INFINITY;
  for (let first: u32 = 0; first < count; first += 4) {
    if (!v128.any_true(f32x4.gt(v128.load(values + first * 4), f32x4.splat(largest)))) continue;
    for (let index = first; index < min(first + 4, count); index++) {
      const value = load<f32>(values + index * 4);
      if (value > largest) best = index;
      if (value > largest) largest = value;
    }
  }
  return best;
}

/** Of any number of values. */
export function areFinite(values: usize, count: u32): bool {
  let largest = i32x4.splat(0);
  const end = values + count * 4;
  for (; values + 16 <= end; values += 16) largest = i32x4.max_s(largest, Simd.magnitude(v128.load(values)));
  for (; values !== end; values += 4) largest = i32x4.max_s(largest, Simd.magnitude(v128.load32_splat(values)));
  return isFinite(f32x4.extract_lane(Simd.maxOfLanes(largest), 0));
}

/** Writes e^((x - largest) · sharpness) for any number of values, and zeros up to a multiple of four. Returns the sum. */
export function exponentiate(to: usize, from: usize, count: u32, largest: f32, sharpness: f32): f32 {
  const top = f32x4.splat(largest);
  const factor = f32x4.splat(sharpness);
  let left = i32x4.sub(i32x4.splat(count), i32x4(0, 1, 2, 3));
  let sum = f32x4.splat(0);
  for (const end = from + count * 4; from < end; from += 16, to += 16) {
    const weights = Vectors.exp(f32x4.mul(f32x4.sub(v128.load(from), top), factor));
    const kept = v128.and(weights, i32x4.gt_s(left, i32x4.splat(0)));
    v128.store(to, kept);
    sum = f32x4.add(sum, kept);
    left = i32x4.sub(left, i32x4.splat(4));
  }
  return Simd.sumOfFloats(sum);
}
