import { Bf16, Simd } from "../simd";

/**
 * Rounding weights to BF16 without rounding each one, for elements with one mantissa bit under an ordinary tensor scale.
 *
 * Such an element is a power of two p, or 1.5p. Scaled by s and rounded, it is p times the rounded s, or p times the
 * rounded 1.5s. Both lie on the line `element · slope + p · (rounded s - slope)`, whose terms are exact in binary32.
 */
export class Bf16Weights {
  @inline static slope(scales: v128, rounded: v128): v128 {
    const rise = f32x4.sub(Bf16.round(f32x4.mul(scales, v128.load32_splat(memory.data<f32>([1.5])))), rounded);
    return f32x4.add(rise, rise);
  }

  /** The mask that leaves p of each of two BF16 values. */
  @inline static powersOfPair(): v128 {
    return v128.load32_splat(memory.data<u32>([0xff80ff80]));
  }

  /** `rest` is the rounded scale less the slope. */
  @inline static of(elements: v128, slope: v128, rest: v128): v128 {
    return Simd.madd(elements, slope, f32x4.mul(v128.and(elements, Bf16Weights.powersOfPair()), rest));
  }
}
