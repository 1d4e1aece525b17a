import { Simd } from "../simd";
import { Minifloat } from "./minifloat";

/** The element half of a `Format`, for E2M1 codes stored two to a byte, the even column in the low nibble. */
export class E2m1 {
  @inline mask(): v128 {
    return v128.load32_splat(memory.data<u32>([0x0f0f0f0f]));
  }

  @inline codes(mask: v128, packed: v128, part: i32): v128 {
    return v128.and(part === 0 ? packed : i16x8.shr_u(packed, 4), mask);
  }

  @inline lookUp(table: v128, codes: v128): v128 {
    return Simd.lookUp(table, codes);
  }

  @inline encode(a: v128, b: v128, c: v128, d: v128): v128 {
    const six = v128.load32_splat(memory.data<f32>([6]));
    const one = v128.load32_splat(memory.data<f32>([1]));
    const push = v128.load32_splat(memory.data<u32>([22 << 23]));
    const magnitudes = E2m1.narrow(
      Minifloat.encodeMagnitude(a, 1, six, one, push),
      Minifloat.encodeMagnitude(b, 1, six, one, push),
      Minifloat.encodeMagnitude(c, 1, six, one, push),
      Minifloat.encodeMagnitude(d, 1, six, one, push),
    );
    // Saturating narrows keep the sign bit, of -0 too.
    const signs = v128.and(i16x8.shr_u(E2m1.narrow(a, b, c, d), 4), v128.load32_splat(memory.data<u32>([0x08080808])));
    return v128.or(magnitudes, signs);
  }

  @inline pack(first: v128, second: v128): v128 {
    const lowByte = v128.load32_splat(memory.data<u32>([0x00ff00ff]));
    return i8x16.narrow_i16x8_u(
      v128.and(v128.or(first, i16x8.shr_u(first, 4)), lowByte),
      v128.and(v128.or(second, i16x8.shr_u(second, 4)), lowByte),
    );
  }

  @inline private static narrow(a: v128, b: v128, c: v128, d: v128): v128 {
    return i8x16.narrow_i16x8_s(i16x8.narrow_i32x4_s(a, b), i16x8.narrow_i32x4_s(c, d));
  }
}
