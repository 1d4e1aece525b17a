import { ScaleRule } from "../abi";

/** The power-of-two scale of the MX formats: code c is 2^(c - 127), and 255 is NaN. */
export class E8m0 {
  /** Eight codes as BF16. Code 0 is a subnormal there, and 255 would be infinity. */
  @inline static load(at: usize): v128 {
    const powers = i16x8.shl(v128.load8x8_u(at), 7);
    const isNan = i16x8.eq(powers, v128.load(memory.data<u32>([0x7f807f80, 0x7f807f80, 0x7f807f80, 0x7f807f80], 16)));
    const smallest = v128.load(memory.data<u32>([0x00400040, 0x00400040, 0x00400040, 0x00400040], 16));
    return v128.or(i16x8.max_s(powers, smallest), isNan);
  }

  /** Codes for blocks with these largest magnitudes, whose elements have `mantissaBits` and reach `elementMax`. */
  @inline static choose(largest: v128, rule: ScaleRule, mantissaBits: i32, elementMax: f32): v128 {
    const nan = i32x4.splat(255);
    let carry = 0;
    if (rule === ScaleRule.even) carry = 1 << (22 - mantissaBits);
    if (rule === ScaleRule.ceil) carry = 0x7fffff;
    const exponent = i32x4.shr_u(i32x4.add(largest, i32x4.splat(carry)), 23);
    let isNan = i32x4.ge_s(largest, i32x4.splat(0x7f800000));
    if (rule === ScaleRule.even) isNan = v128.or(isNan, i32x4.eq(exponent, nan));

    let codes = i32x4.sub(exponent, i32x4.splat((reinterpret<i32>(elementMax) >> 23) - 127));
    if (rule === ScaleRule.rceil) codes = E8m0.ceil(f32x4.mul(largest, f32x4.splat(<f32>1 / elementMax)));
    return v128.bitselect(nan, i32x4.max_s(codes, i32x4.splat(0)), isNan);
  }

  /** 2^(127 - code). Only the NaN code is above 253, and its elements mean nothing. */
  @inline static reciprocal(codes: v128): v128 {
    return i32x4.shl(i32x4.sub(i32x4.splat(254), i32x4.min_s(codes, i32x4.splat(253))), 23);
  }

  @inline private static ceil(v: v128): v128 {
    const aboveSmallest = i32x4.gt_s(v, i32x4.splat(0x400000));
    return v128.and(i32x4.shr_u(i32x4.add(v, i32x4.splat(0x7fffff)), 23), aboveSmallest);
  }
}
