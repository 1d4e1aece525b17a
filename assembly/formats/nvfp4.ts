import { ScaleRule } from "../abi";
import { Bf16 } from "../simd";
import { E2m1 } from "./e2m1";
import { Minifloat } from "./minifloat";

/** 16 E2M1 elements under an E4M3 scale, under a binary32 tensor scale. The arithmetic is Model Optimizer's. */
@final
export class Nvfp4 extends E2m1 {
  @inline group(): u32 {
    return 16;
  }

  @inline hasTensorScale(): bool {
    return true;
  }

  @inline fitsBf16(): bool {
    return false;
  }

  /** E4M3 bits moved to their BF16 places, which makes them 2^120 times too small. */
  @inline loadScales(at: usize): v128 {
    const shifted = i16x8.shl(v128.load8x8_s(at), 4);
    const fields = v128.load(memory.data<u32>([0x07f007f0, 0x07f007f0, 0x07f007f0, 0x07f007f0], 16));
    const withSign = v128.load(memory.data<u32>([0x87f087f0, 0x87f087f0, 0x87f087f0, 0x87f087f0], 16));
    const isNan = i16x8.eq(v128.and(shifted, fields), fields);
    return v128.or(v128.and(shifted, withSign), isNan);
  }

  @inline scales(loaded: v128, half: i32, tensorScale: v128): v128 {
    return Nvfp4.rebias(Bf16.widen(loaded, half), tensorScale);
  }

  /** 1 where the quotient is zero: every element then rounds to zero, and nothing divides by it. */
  @inline tensorScale(largest: i32): f32 {
    if (largest >= 0x7f800000) return f32.NaN;
    const scale = reinterpret<f32>(largest) / 2688;
    return scale === 0 ? 1 : scale;
  }

  @inline chooseScales(largest: v128, _rule: ScaleRule, tensorScale: v128): v128 {
    const ideal = f32x4.div(largest, f32x4.mul(f32x4.splat(6), tensorScale));
    const nonzero = v128.bitselect(f32x4.splat(1), ideal, f32x4.eq(ideal, f32x4.splat(0)));
    const codes = Minifloat.encodeMagnitude(nonzero, 3, f32x4.splat(448), f32x4.splat(1.0 / 64), i32x4.splat(20 << 23));
    return i32x4.max_s(codes, i32x4.splat(1));
  }

  /** At least the smallest subnormal, so that zeros stay zeros where the product underflows. */
  @inline factors(codes: v128, tensorScale: v128): v128 {
    return i32x4.max_s(Nvfp4.rebias(i32x4.shl(codes, 20), tensorScale), i32x4.splat(1));
  }

  /** Adding zero turns -0 into +0. */
  @inline unscale(values: v128, factor: v128): v128 {
    return f32x4.add(f32x4.div(values, factor), f32x4.splat(0));
  }

  @inline private static rebias(tiny: v128, tensorScale: v128): v128 {
    const twoTo120 = v128.load(memory.data<u32>([0x7b800000, 0x7b800000, 0x7b800000, 0x7b800000], 16));
    return f32x4.mul(f32x4.mul(tiny, twoTo120), tensorScale);
  }
}
