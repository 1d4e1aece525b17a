import { EXPONENT } from "../constants";
import { Simd } from "../simd";

const SIGN_AND_FIELDS = memory.data<u32>([0x8fffe000]);
const FIELDS = memory.data<u32>([0x0fffe000]);
const SMALLEST_NORMAL = memory.data<u32>([113 << 23]);
const REBIAS = memory.data<u32>([112 << 23]);
const HIGHEST_FINITE = memory.data<u32>([0x0f7fffff]);

/** Binary16 codes in the high half of each lane, as binary32. */
export class F16 {
  @inline static quickMask(): v128 {
    return v128.load32_splat(SIGN_AND_FIELDS);
  }

  /** For finite codes. The results are 2^112 times too small, and subnormals stay subnormal. */
  @inline static widenQuickly(codes: v128, quickMask: v128): v128 {
    return v128.and(i32x4.shr_s(codes, 3), quickMask);
  }

  @inline static widen(mayBeSpecial: bool, codes: v128): v128 {
    const fields = v128.and(i32x4.shr_u(codes, 3), v128.load32_splat(FIELDS));
    // Read as if it had a leading one, a subnormal is v; it is really 2v - 2^-14, which is the smaller only for them.
    const smallestNormal = v128.load32_splat(SMALLEST_NORMAL);
    const asNormal = i32x4.add(fields, v128.load32_splat(REBIAS));
    let magnitudes = i32x4.min_s(asNormal, f32x4.sub(i32x4.add(fields, smallestNormal), smallestNormal));
    if (mayBeSpecial) {
      const isSpecial = i32x4.gt_s(fields, v128.load32_splat(HIGHEST_FINITE));
      magnitudes = v128.or(magnitudes, v128.and(isSpecial, v128.load32_splat(EXPONENT)));
    }
    return Simd.withSignOf(magnitudes, codes);
  }
}
