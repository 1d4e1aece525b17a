import { HIGH_HALF, MAGNITUDE, QUIET_NAN, UNDER_HALF } from "./constants";

const BF16_SPLITTER = memory.data<f32>([65537]);

/** Small vector operations, and the places where the plain and relaxed builds differ. */
export class Simd {
  /** a · b + c, fused or not in the relaxed build. */
  @inline static madd(a: v128, b: v128, c: v128): v128 {
    if (ASC_FEATURE_RELAXED_SIMD) return f32x4.relaxed_madd(a, b, c);
    return f32x4.add(f32x4.mul(a, b), c);
  }

  /** Indices must be below 16. */
  @inline static lookUp(table: v128, indices: v128): v128 {
    if (ASC_FEATURE_RELAXED_SIMD) return i8x16.relaxed_swizzle(table, indices);
    return i8x16.swizzle(table, indices);
  }

  /** The bits of |v|. As integers they sort like the values, with NaN above infinity. */
  @inline static magnitude(v: v128): v128 {
    return v128.and(v, Simd.magnitudeMask());
  }

  @inline static magnitudeMask(): v128 {
    return v128.load32_splat(MAGNITUDE);
  }

  @inline static evenLanes(a: v128, b: v128): v128 {
    return f32x4.shuffle(a, b, 0, 2, 4, 6);
  }

  @inline static oddLanes(a: v128, b: v128): v128 {
    return f32x4.shuffle(a, b, 1, 3, 5, 7);
  }

  /** Stores the first lanes of four vectors, then the second, and so on, `stride` bytes apart. */
  @inline static storeTransposed(to: usize, stride: u32, a: v128, b: v128, c: v128, d: v128): void {
    const evenAb = Simd.evenLanes(a, b);
    const evenCd = Simd.evenLanes(c, d);
    const oddAb = Simd.oddLanes(a, b);
    const oddCd = Simd.oddLanes(c, d);
    v128.store(to, Simd.evenLanes(evenAb, evenCd));
    v128.store(to + stride, Simd.evenLanes(oddAb, oddCd));
    v128.store(to + 2 * stride, Simd.oddLanes(evenAb, evenCd));
    v128.store(to + 3 * stride, Simd.oddLanes(oddAb, oddCd));
  }

  /** Lane i is the sum of the lanes of the i-th argument. */
  @inline static sumsOfFour(a: v128, b: v128, c: v128, d: v128): v128 {
    const ab = f32x4.add(Simd.evenLanes(a, b), Simd.oddLanes(a, b));
    const cd = f32x4.add(Simd.evenLanes(c, d), Simd.oddLanes(c, d));
    return f32x4.add(Simd.evenLanes(ab, cd), Simd.oddLanes(ab, cd));
  }

  /** The whole number nearest to each magnitude, ties away from zero. Adding a full half would round twice. */
  @inline static roundHalfUp(magnitudes: v128): v128 {
    return f32x4.floor(f32x4.add(magnitudes, v128.load32_splat(memory.data<u32>([0x3effffff]))));
  }

  @inline static withSignOf(magnitudes: v128, v: v128): v128 {
    return v128.or(magnitudes, v128.andnot(v, Simd.magnitudeMask()));
  }

  /** The largest i32 lane, in every lane. */
  @inline static maxOfLanes(v: v128): v128 {
    const pairs = i32x4.max_s(v, i32x4.shuffle(v, v, 2, 3, 0, 1));
    return i32x4.max_s(pairs, i32x4.shuffle(pairs, pairs, 1, 0, 3, 2));
  }

  @inline static sumOfFloats(v: v128): f32 {
    const pairs = f32x4.add(v, f32x4.shuffle(v, v, 2, 3, 0, 1));
    return f32x4.extract_lane(pairs, 0) + f32x4.extract_lane(pairs, 1);
  }

  /** Of each lane's four unsigned bytes, the first and third (`part` 0) or the second and fourth, as shorts. */
  @inline static widenBytes(bytes: v128, lowBytes: v128, part: i32): v128 {
    return part === 0 ? v128.and(bytes, lowBytes) : i16x8.shr_u(bytes, 8);
  }

  @inline static widenSignedBytes(bytes: v128, part: i32): v128 {
    return i16x8.shr_s(part === 0 ? i16x8.shl(bytes, 8) : bytes, 8);
  }

  /** Interleaves the low (`half` 0) or high eight bytes of two vectors. */
  @inline static zipBytes(a: v128, b: v128, half: i32): v128 {
    if (half === 0) return i8x16.shuffle(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    return i8x16.shuffle(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
  }

  /** CPUs differ in the NaN that they produce. This gives them all the same one. */
  @inline static canonical(v: v128): v128 {
    return v128.bitselect(v, v128.load32_splat(QUIET_NAN), f32x4.eq(v, v));
  }
}

export class Bf16 {
  /** Lanes 0 to 3 (`half` 0) or 4 to 7 as binary32. */
  @inline static widen(v: v128, half: i32): v128 {
    const zero = i32x4.splat(0);
    if (half === 0) return i16x8.shuffle(zero, v, 0, 8, 1, 9, 2, 10, 3, 11);
    return i16x8.shuffle(zero, v, 4, 12, 5, 13, 6, 14, 7, 15);
  }

  /** The nearest BF16 value, ties to even, still as binary32. A NaN must have its low 16 bits clear. */
  @inline static round(v: v128): v128 {
    const odd = i32x4.shr_u(i32x4.shl(v, 15), 31);
    const carried = i32x4.add(i32x4.add(v, v128.load32_splat(UNDER_HALF)), odd);
    return v128.and(carried, v128.load32_splat(HIGH_HALF));
  }

  /** The same for zero, NaN, and normal values below 2^111, by Veltkamp's splitting. */
  @inline static roundOrdinary(v: v128): v128 {
    const large = f32x4.mul(v, v128.load32_splat(BF16_SPLITTER));
    return f32x4.sub(large, f32x4.sub(large, v));
  }

  /** `round` for any value, NaN included, from one array to the same or another. */
  static roundAll(to: usize, from: usize, bytes: u32): void {
    for (const end = from + bytes; from !== end; from += 16, to += 16) {
      v128.store(to, Bf16.round(Simd.canonical(v128.load(from))));
    }
  }

  /** Rounds eight binary32 values. */
  @inline static narrow(a: v128, b: v128): v128 {
    const low = i32x4.shr_s(Bf16.round(Simd.canonical(a)), 16);
    return i16x8.narrow_i32x4_s(low, i32x4.shr_s(Bf16.round(Simd.canonical(b)), 16));
  }
}

/** `bytes` is a multiple of 16. Bulk memory instructions are avoided: they cost a call into the runtime. */
export function clear(at: usize, bytes: usize): void {
  for (const end = at + bytes; at < end; at += 16) v128.store(at, i32x4.splat(0));
}

export function copy(to: usize, from: usize, bytes: usize): void {
  let done: usize = 0;
  for (; done + 16 <= bytes; done += 16) v128.store(to + done, v128.load(from + done));
  for (; done < bytes; done++) store<u8>(to + done, load<u8>(from + done));
}

/** The bits of the largest magnitude among `count` binary32 values, a multiple of 16. */
export function largestMagnitude(values: usize, count: u32): i32 {
  let largest = i32x4.splat(0);
  for (const end = values + count * 4; values < end; values += 64) {
    largest = i32x4.max_s(largest, Magnitudes.of16(values));
  }
  return i32x4.extract_lane(Simd.maxOfLanes(largest), 0);
}

/** Lane-wise largest magnitudes of binary32 values in memory. */
export class Magnitudes {
  @inline static of16(at: usize): v128 {
    const mask = Simd.magnitudeMask();
    const first = i32x4.max_s(v128.and(v128.load(at), mask), v128.and(v128.load(at, 16), mask));
    return i32x4.max_s(first, i32x4.max_s(v128.and(v128.load(at, 32), mask), v128.and(v128.load(at, 48), mask)));
  }

  /** `count` is 16 or 32. */
  @inline static of(at: usize, count: u32): v128 {
    if (count === 16) return Magnitudes.of16(at);
    return i32x4.max_s(Magnitudes.of16(at), Magnitudes.of16(at + 64));
  }

  /** Lane i is the largest magnitude in the i-th of four groups of `count` values. */
  @inline static ofFourGroups(at: usize, count: u32): v128 {
    const ab = Magnitudes.fold(Magnitudes.of(at, count), Magnitudes.of(at + count * 4, count));
    const cd = Magnitudes.fold(Magnitudes.of(at + count * 8, count), Magnitudes.of(at + count * 12, count));
    return Magnitudes.fold(ab, cd);
  }

  /** The larger of each pair of lanes, from `a` and then from `b`. */
  @inline static fold(a: v128, b: v128): v128 {
    return i32x4.max_s(Simd.evenLanes(a, b), Simd.oddLanes(a, b));
  }
}
