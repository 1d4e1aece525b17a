import { Simd } from "../simd";

export class Minifloat {
  /**
   * The unsigned codes, as i32, nearest to |v| in an IEEE-like format: ties to even, saturating at `largest`.
   * `push` is `(23 - mantissaBits) << 23`.
   *
   * Adding 2^(23 - mantissaBits) times the value's own power of two leaves just `mantissaBits` of it in the sum, rounded
   * by the CPU. Those bits include the leading one, which carries into the exponent field as it should.
   */
  @inline static encodeMagnitude(v: v128, mantissaBits: i32, largest: v128, smallestNormal: v128, push: v128): v128 {
    const clamped = i32x4.min_s(Simd.magnitude(v), largest);
    const power = i32x4.max_s(v128.and(clamped, v128.load32_splat(memory.data<u32>([0x7f800000]))), smallestNormal);
    const pusher = i32x4.add(power, push);
    const significand = i32x4.sub(f32x4.add(clamped, pusher), pusher);
    return i32x4.add(significand, i32x4.shr_u(i32x4.sub(power, smallestNormal), 23 - mantissaBits));
  }
}
