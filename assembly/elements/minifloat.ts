import { EXPONENT } from "../constants";
import { Simd } from "../simd";

/**
 * Rounding magnitudes to an IEEE-like type, ties to even. `push` is `Minifloat.push(mantissaBits)`.
 *
 * Adding 2^(23 - mantissaBits) times a value's own power of two leaves just `mantissaBits` of it in the sum, rounded by
 * the CPU. Those bits include the leading one, which carries into the exponent field as it should.
 */
export class Minifloat {
  @inline static push(mantissaBits: u32): v128 {
    return i32x4.splat((23 - mantissaBits) << 23);
  }

  /** |v|, saturated. As integers, negative values are below any positive limit. */
  @inline static clamp(v: v128, largest: v128, largestNegative: v128): v128 {
    return i32x4.min_s(Simd.magnitude(i32x4.min_s(v, largest)), largestNegative);
  }

  @inline static round(magnitudes: v128, smallestNormal: v128, push: v128): v128 {
    const pusher = i32x4.add(Minifloat.power(magnitudes, smallestNormal), push);
    return f32x4.sub(f32x4.add(magnitudes, pusher), pusher);
  }

  /** The codes, as i32. */
  @inline static encode(magnitudes: v128, mantissaBits: u32, smallestNormal: v128, push: v128): v128 {
    const power = Minifloat.power(magnitudes, smallestNormal);
    const pusher = i32x4.add(power, push);
    const significand = i32x4.sub(f32x4.add(magnitudes, pusher), pusher);
    return i32x4.add(significand, i32x4.shr_u(i32x4.sub(power, smallestNormal), 23 - mantissaBits));
  }

  @inline private static power(magnitudes: v128, smallestNormal: v128): v128 {
    return i32x4.max_s(v128.and(magnitudes, v128.load32_splat(EXPONENT)), smallestNormal);
  }
}
