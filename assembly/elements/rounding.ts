// Stochastic rounding, and counts of what any rounding loses. Counts of values are multiples of four.

import { Codec, Coder } from "../abi";
import { EXPONENT } from "../constants";
import { Simd } from "../simd";

/** The multipliers of the hash "lowbias32", 2^-24, and the lanes' indices. */
const HASH = memory.data<u32>([0x7feb352d, 0x846ca68b, 103 << 23, 0, 0, 1, 2, 3], 16);
/** The bits of 2^-22, where HiF8's values begin; then of the ranges in which they have one, two and three mantissa bits. */
const HIF8_BOUNDS = memory.data<u32>([105 << 23, 112 << 23, 142 << 23, 120 << 23, 134 << 23, 124 << 23, 130 << 23]);

class Spacing {
  /** -1 in the exponent field, if a power of two is within one of HiF8's ranges. */
  @inline static halving(powers: v128, range: u32): v128 {
    const isAbove = i32x4.ge_s(powers, v128.load32_splat(HIF8_BOUNDS + 4 + range * 8));
    return i32x4.shl(v128.and(isAbove, i32x4.le_s(powers, v128.load32_splat(HIF8_BOUNDS + 8 + range * 8))), 23);
  }

  /** Between a type's values, at these magnitudes. `unit` is 2^-mantissaBits. */
  @inline static at(isHif8: bool, magnitudes: v128, smallestNormal: v128, unit: v128): v128 {
    const powers = v128.and(magnitudes, v128.load32_splat(EXPONENT));
    if (!isHif8) return f32x4.mul(i32x4.max_s(powers, smallestNormal), unit);
    const halvings = i32x4.add(
      i32x4.add(Spacing.halving(powers, 0), Spacing.halving(powers, 1)),
      Spacing.halving(powers, 2),
    );
    return i32x4.add(i32x4.max_s(powers, v128.load32_splat(HIF8_BOUNDS)), halvings);
  }

  @inline static unit(codec: Codec): v128 {
    return i32x4.splat((127 - codec.mantissaBits) << 23);
  }
}

class Random {
  /** `key` goes in half way, so that the sequences of two keys are not one sequence shifted. */
  @inline static hash(counters: v128, key: v128): v128 {
    let bits = i32x4.mul(v128.xor(counters, i32x4.shr_u(counters, 16)), v128.load32_splat(HASH));
    bits = i32x4.add(bits, key);
    bits = i32x4.mul(v128.xor(bits, i32x4.shr_u(bits, 15)), v128.load32_splat(HASH, 4));
    return v128.xor(bits, i32x4.shr_u(bits, 16));
  }

  /** Multiples of 2^-24 in [0, 1). */
  @inline static uniform(counters: v128, key: v128): v128 {
    return f32x4.mul(f32x4.convert_i32x4_s(i32x4.shr_u(Random.hash(counters, key), 8)), v128.load32_splat(HASH, 8));
  }
}

/**
 * Each value goes to one of its two neighbours, the nearer the likelier, so that on average it stays as it is. The draw
 * depends only on the seed and on the value's index, which is `firstIndex` for the first. The results are binary32, and
 * encoding changes only those beyond the type's range.
 */
export function roundStochastically(
  codec: Codec,
  seed: u32,
  firstIndex: u32,
  values: usize,
  count: u32,
  to: usize,
): void {
  const isHif8 = codec.coder === Coder.hif8;
  const smallestNormal = f32x4.splat(codec.smallestNormal);
  const unit = Spacing.unit(codec);
  const key = Random.hash(i32x4.splat(seed), i32x4.splat(1));
  const step = i32x4.splat(4);
  let counters = i32x4.add(i32x4.add(Random.hash(key, step), i32x4.splat(firstIndex)), v128.load(HASH, 16));
  for (const end = values + count * 4; values !== end; values += 16, to += 16) {
    const x = v128.load(values);
    const magnitudes = Simd.magnitude(x);
    const spacing = Spacing.at(isHif8, magnitudes, smallestNormal, unit);
    // The spacing is a power of two, so all this is exact.
    const steps = f32x4.div(magnitudes, spacing);
    const below = f32x4.floor(steps);
    const goesUp = f32x4.gt(f32x4.sub(steps, below), Random.uniform(counters, key));
    const rounded = f32x4.add(f32x4.mul(below, spacing), v128.and(goesUp, spacing));
    v128.store(to, v128.bitselect(Simd.withSignOf(rounded, x), x, f32x4.eq(steps, steps)));
    counters = i32x4.add(counters, step);
  }
}

/** How many values have a magnitude above these bits. NaN is above any. */
export function countAbove(values: usize, count: u32, bits: i32): u32 {
  const bound = i32x4.splat(bits);
  let counts = i32x4.splat(0);
  for (const end = values + count * 4; values !== end; values += 16) {
    counts = i32x4.sub(counts, i32x4.gt_s(Simd.magnitude(v128.load(values)), bound));
  }
  return <u32>Simd.sumOfFloats(f32x4.convert_i32x4_s(counts));
}

/** How many are half a step or more beyond the type's largest value, or are not numbers. */
export function countOverflows(codec: Codec, values: usize, count: u32): u32 {
  const largest = f32x4.splat(codec.largest);
  const spacing = Spacing.at(
    codec.coder === Coder.hif8,
    largest,
    f32x4.splat(codec.smallestNormal),
    Spacing.unit(codec),
  );
  return countAbove(values, count, reinterpret<i32>(codec.largest + f32x4.extract_lane(spacing, 0) / 2) - 1);
}
