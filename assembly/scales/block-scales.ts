// The scales that lie in tiles: a code for each group of 16 or 32 values.

import { Codec, ScaleRule } from "../abi";
import { F16 } from "../elements/f16";
import { Minifloat } from "../elements/minifloat";
import { Bf16, Simd } from "../simd";

/** Kernels are generic over this, and reach it through `changetype<S>(0)`: the classes have no state. */
export interface BlockScale {
  group(): u32;
  codeBytes(): u32;
  /** The first argument of `scales`, from eight codes in 16-bit lanes. */
  convert(codes: v128): v128;
  /** The multipliers of the first (`half` 0) or last four. */
  scales(converted: v128, half: i32, tensorScale: v128): v128;

  /** The codes, as i32, of four groups with these largest magnitudes. */
  choose(largest: v128, rule: ScaleRule, codec: Codec, tensorScale: v128): v128;
  /** For each of those groups, the argument of `unscale`. */
  factors(codes: v128, largest: v128, tensorScale: v128): v128;
  /** Brings values into the elements' range. */
  unscale(values: v128, factor: v128): v128;
}

/** A scale that `search` can vary. Higher codes are larger scales. */
export interface SearchedScale extends BlockScale {
  lowestCode(): i32;
  /**
   * No higher code than this beats them all, given the default ones. A scale is of no use if half of it is a scale too
   * and clips nothing, as the half then reaches every value that it does.
   */
  highestUseful(codes: v128): v128;
}

/** The power of two of the MX formats: code c is 2^(c - 127), and 255 is NaN. */
@final
export class E8m0Scale {
  @inline group(): u32 {
    return 32;
  }

  @inline codeBytes(): u32 {
    return 1;
  }

  /** To BF16. Code 0 is a subnormal there, and 255 would be infinity. */
  @inline convert(codes: v128): v128 {
    const powers = i16x8.shl(codes, 7);
    const isNan = i16x8.eq(powers, v128.load32_splat(memory.data<u32>([0x7f807f80])));
    return v128.or(i16x8.max_s(powers, v128.load32_splat(memory.data<u32>([0x00400040]))), isNan);
  }

  @inline scales(converted: v128, half: i32, _tensorScale: v128): v128 {
    return Bf16.widen(converted, half);
  }

  @inline choose(largest: v128, rule: ScaleRule, codec: Codec, _tensorScale: v128): v128 {
    const nan = i32x4.splat(255);
    let carry = 0;
    if (rule === ScaleRule.even) carry = 1 << (22 - codec.mantissaBits);
    if (rule === ScaleRule.ceil) carry = 0x7fffff;
    const exponent = i32x4.shr_u(i32x4.add(largest, i32x4.splat(carry)), 23);
    let isNan = i32x4.ge_s(largest, i32x4.splat(0x7f800000));
    if (rule === ScaleRule.even) isNan = v128.or(isNan, i32x4.eq(exponent, nan));

    let codes = i32x4.sub(exponent, i32x4.splat((reinterpret<i32>(codec.largest) >> 23) - 127));
    if (rule === ScaleRule.rceil) codes = E8m0Scale.ceil(f32x4.mul(largest, f32x4.splat(<f32>1 / codec.largest)));
    return v128.bitselect(nan, i32x4.max_s(codes, i32x4.splat(0)), isNan);
  }

  /** 2^(127 - code), a subnormal for 254. The elements of a NaN block mean nothing. */
  @inline factors(codes: v128, _largest: v128, _tensorScale: v128): v128 {
    return i32x4.max_s(i32x4.shl(i32x4.sub(i32x4.splat(254), codes), 23), i32x4.splat(0x400000));
  }

  @inline unscale(values: v128, factor: v128): v128 {
    return f32x4.mul(values, factor);
  }

  @inline lowestCode(): i32 {
    return 0;
  }

  @inline highestUseful(codes: v128): v128 {
    return i32x4.min_s(i32x4.add(codes, i32x4.splat(1)), i32x4.splat(254));
  }

  @inline private static ceil(v: v128): v128 {
    const aboveSmallest = i32x4.gt_s(v, i32x4.splat(0x400000));
    return v128.and(i32x4.shr_u(i32x4.add(v, i32x4.splat(0x7fffff)), 23), aboveSmallest);
  }
}

/** NVFP4's E4M3, under a binary32 tensor scale. The arithmetic is Model Optimizer's. */
@final
export class E4m3Scale {
  @inline group(): u32 {
    return 16;
  }

  @inline codeBytes(): u32 {
    return 1;
  }

  /** The fields moved to their BF16 places, which makes the values 2^120 times too small. */
  @inline convert(codes: v128): v128 {
    const shifted = i16x8.shr_s(i16x8.shl(codes, 8), 4);
    const fields = v128.load32_splat(memory.data<u32>([0x07f007f0]));
    const isNan = i16x8.eq(v128.and(shifted, fields), fields);
    return v128.or(v128.and(shifted, v128.load32_splat(memory.data<u32>([0x87f087f0]))), isNan);
  }

  @inline scales(converted: v128, half: i32, tensorScale: v128): v128 {
    return E4m3Scale.rebias(Bf16.widen(converted, half), tensorScale);
  }

  @inline choose(largest: v128, _rule: ScaleRule, codec: Codec, tensorScale: v128): v128 {
    const ideal = f32x4.div(largest, f32x4.mul(f32x4.splat(codec.largest), tensorScale));
    const nonzero = v128.bitselect(f32x4.splat(1), ideal, f32x4.eq(ideal, f32x4.splat(0)));
    const clamped = i32x4.min_s(Simd.magnitude(nonzero), f32x4.splat(448));
    return i32x4.max_s(Minifloat.encode(clamped, 3, f32x4.splat(1.0 / 64), Minifloat.push(3)), i32x4.splat(1));
  }

  /** At least the smallest subnormal, so that zeros stay zeros where the product underflows. */
  @inline factors(codes: v128, _largest: v128, tensorScale: v128): v128 {
    return i32x4.max_s(E4m3Scale.rebias(i32x4.shl(codes, 20), tensorScale), i32x4.splat(1));
  }

  /** Adding zero turns -0 into +0. */
  @inline unscale(values: v128, factor: v128): v128 {
    return f32x4.add(f32x4.div(values, factor), f32x4.splat(0));
  }

  @inline lowestCode(): i32 {
    return 1;
  }

  /** Eight codes double the scale, and the one after the default never clips. Codes below 16 may have no half. */
  @inline highestUseful(codes: v128): v128 {
    return i32x4.min_s(i32x4.max_s(i32x4.add(codes, i32x4.splat(8)), i32x4.splat(15)), i32x4.splat(126));
  }

  /** From the bits of the largest magnitude. 1 where the quotient is zero: every element then rounds to zero. */
  @inline static tensorScale(largest: i32, codec: Codec): f32 {
    if (largest >= 0x7f800000) return f32.NaN;
    const scale = reinterpret<f32>(largest) / (448 * codec.largest);
    return scale === 0 ? 1 : scale;
  }

  @inline private static rebias(tiny: v128, tensorScale: v128): v128 {
    return f32x4.mul(f32x4.mul(tiny, v128.load32_splat(memory.data<u32>([0x7b800000]))), tensorScale);
  }
}

/** Q8_0's binary16. The arithmetic is ggml's, which divides by the scale before it is rounded. */
@final
export class F16Scale {
  @inline group(): u32 {
    return 32;
  }

  @inline codeBytes(): u32 {
    return 2;
  }

  @inline convert(codes: v128): v128 {
    return codes;
  }

  @inline scales(converted: v128, half: i32, _tensorScale: v128): v128 {
    return F16.widen(true, Bf16.widen(converted, half));
  }

  @inline choose(largest: v128, _rule: ScaleRule, _codec: Codec, _tensorScale: v128): v128 {
    const codes = Minifloat.encode(F16Scale.ideal(largest), 10, f32x4.splat(1.0 / 16384), Minifloat.push(10));
    return v128.bitselect(i32x4.splat(0x7e00), codes, i32x4.ge_s(largest, i32x4.splat(0x7f800000)));
  }

  /** Zero where the reciprocal is not finite. The stored scale is then zero too. */
  @inline factors(_codes: v128, largest: v128, _tensorScale: v128): v128 {
    return F16Scale.reciprocal(F16Scale.ideal(largest));
  }

  @inline static reciprocal(scales: v128): v128 {
    const reciprocal = f32x4.div(f32x4.splat(1), scales);
    return v128.and(reciprocal, i32x4.lt_s(reciprocal, i32x4.splat(0x7f800000)));
  }

  @inline unscale(values: v128, factor: v128): v128 {
    const magnitudes = Simd.roundHalfUp(f32x4.mul(Simd.magnitude(values), factor));
    return Simd.withSignOf(i32x4.min_s(magnitudes, v128.load32_splat(memory.data<f32>([127]))), values);
  }

  /** Where ggml's scale would be infinite, this stops at the largest that is not. */
  @inline private static ideal(largest: v128): v128 {
    const ideal = f32x4.div(largest, f32x4.splat(127));
    return v128.bitselect(ideal, f32x4.splat(65504), f32x4.lt(ideal, f32x4.splat(65520)));
  }
}
