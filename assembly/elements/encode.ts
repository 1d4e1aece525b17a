// From binary32 to element codes: a byte each, or two for 16 bits.

import { Codec, Coder, Signs } from "../abi";
import { Bf16, Simd } from "../simd";
import { Minifloat } from "./minifloat";
import { translate } from "./packing";

/** Each of these has a lane for each of the eight values in `a` and `b`. */
class Eight {
  @inline static isNan(a: v128, b: v128): v128 {
    return i16x8.narrow_i32x4_s(f32x4.ne(a, a), f32x4.ne(b, b));
  }

  /** A saturating narrow keeps the sign bit, of -0 too. */
  @inline static isNegative(a: v128, b: v128): v128 {
    return i16x8.shr_s(i16x8.narrow_i32x4_s(a, b), 15);
  }

  /** The high halves of the magnitudes. */
  @inline static truncate(a: v128, b: v128): v128 {
    return i16x8.narrow_i32x4_s(i32x4.shr_u(Simd.magnitude(a), 16), i32x4.shr_u(Simd.magnitude(b), 16));
  }

  @inline static storeBytes(to: usize, codes: v128): void {
    v128.store64_lane(to, i8x16.narrow_i16x8_u(codes, codes), 0);
  }
}

/** Overflow comes out as the code after the largest, which is the type's infinity or NaN. */
function encodeMinifloats(codec: Codec, saturates: bool, values: usize, end: usize, to: usize): bool {
  const mantissaBits = codec.mantissaBits;
  const signs = codec.signs;
  const isWide = codec.bits > 8;
  const largest = f32x4.splat(saturates ? codec.largest : codec.beyond);
  const largestNegative = f32x4.splat(saturates ? codec.largestNegative : codec.beyond);
  const smallestNormal = f32x4.splat(codec.smallestNormal);
  const push = Minifloat.push(mantissaBits);
  const signBit = i16x8.splat(<i16>((<u32>1) << (codec.bits - 1)));
  let hasNan = false;
  for (; values !== end; values += 32, to += isWide ? 16 : 8) {
    const a = v128.load(values);
    const b = v128.load(values, 16);
    let codes = i16x8.narrow_i32x4_s(
      Minifloat.encode(Minifloat.clamp(a, largest, largestNegative), mantissaBits, smallestNormal, push),
      Minifloat.encode(Minifloat.clamp(b, largest, largestNegative), mantissaBits, smallestNormal, push),
    );
    const isNegative = Eight.isNegative(a, b);
    if (signs === Signs.bit) {
      codes = v128.or(codes, v128.and(isNegative, signBit));
    } else if (signs === Signs.unsignedZero) {
      codes = v128.or(codes, v128.andnot(v128.and(isNegative, signBit), i16x8.eq(codes, i16x8.splat(0))));
    } else {
      codes = v128.and(i16x8.sub(v128.xor(codes, isNegative), isNegative), i16x8.splat(0xff));
    }
    const isNan = Eight.isNan(a, b);
    if (v128.any_true(isNan)) {
      hasNan = true;
      codes = v128.bitselect(i16x8.splat(<i16>codec.nanCode), codes, isNan);
    }
    if (isWide) v128.store(to, codes);
    else Eight.storeBytes(to, codes);
  }
  return hasNan;
}

function encodeBf16(codec: Codec, saturates: bool, values: usize, end: usize, to: usize): void {
  const largest = f32x4.splat(saturates ? codec.largest : f32.POSITIVE_INFINITY);
  const lowest = f32x4.neg(largest);
  for (; values !== end; values += 32, to += 16) {
    // These keep a NaN in their first operand.
    const a = f32x4.pmax(f32x4.pmin(v128.load(values), largest), lowest);
    const b = f32x4.pmax(f32x4.pmin(v128.load(values, 16), largest), lowest);
    v128.store(to, Bf16.narrow(a, b));
  }
}

class E8m0 {
  /** Ties go up. The two lowest codes are 2^-127 and 2^-126, but PyTorch's boundary between them is 2^-127 itself. */
  @inline static nearest(v: v128, highest: v128): v128 {
    const half = i32x4.splat(0x400000);
    const magnitudes = Simd.magnitude(v);
    const codes = v128.and(i32x4.shr_u(i32x4.add(magnitudes, half), 23), i32x4.gt_s(magnitudes, half));
    return v128.bitselect(i32x4.min_s(codes, highest), i32x4.splat(255), f32x4.ge(v, f32x4.splat(0)));
  }
}

function encodeE8m0(saturates: bool, values: usize, end: usize, to: usize): void {
  const highest = i32x4.splat(saturates ? 254 : 255);
  for (; values !== end; values += 32, to += 8) {
    const a = E8m0.nearest(v128.load(values), highest);
    Eight.storeBytes(to, i16x8.narrow_i32x4_s(a, E8m0.nearest(v128.load(values, 16), highest)));
  }
}

/** As pairs of BF16, where each of HiF8's four nested ranges begins (2^-22, 2^-15, 2^-7, 2^-3), and its length. */
const HIF8_RANGES = memory.data<u32>([
  0x34803480, 0x13001300, 0x38003800, 0x0f800f80, 0x3c003c00, 0x07800780, 0x3e003e00, 0x03800380,
]);

class Hif8 {
  /** How far BF16 magnitudes are into one of those ranges. */
  @inline static span(magnitudes: v128, range: u32): v128 {
    const past = i16x8.sub_sat_u(magnitudes, v128.load32_splat(HIF8_RANGES + range * 8));
    return i16x8.min_s(past, v128.load32_splat(HIF8_RANGES + range * 8 + 4));
  }

  /**
   * The place of each magnitude among HiF8's, ties away from zero, which is why its low bits do not matter. A binade has
   * one value from 2^-22 on, two from 2^-15, four from 2^-7 to 2^8, and eight from 2^-3 to 2^4. Below 2^-23 is zero.
   */
  @inline static rank(magnitudes: v128): v128 {
    const coarse = i16x8.add(Hif8.span(magnitudes, 0), Hif8.span(magnitudes, 1));
    const fine = i16x8.add(Hif8.span(magnitudes, 2), i16x8.shl(Hif8.span(magnitudes, 3), 1));
    const oneAndAHalf = v128.load32_splat(memory.data<u16>([192, 192]));
    const ranks = i16x8.shr_u(i16x8.add(i16x8.add(coarse, i16x8.shl(fine, 1)), oneAndAHalf), 7);
    return v128.and(ranks, i16x8.gt_s(magnitudes, v128.load32_splat(memory.data<u16>([0x33ff, 0x33ff]))));
  }
}

function encodeHif8(codec: Codec, saturates: bool, values: usize, end: usize, codes: usize): void {
  const highest = i16x8.splat(saturates ? 126 : 127);
  const signBit = i16x8.splat(0x80);
  let to = codes;
  for (; values !== end; values += 32, to += 8) {
    const a = v128.load(values);
    const b = v128.load(values, 16);
    const isNan = Eight.isNan(a, b);
    const ranks = v128.andnot(i16x8.min_s(Hif8.rank(Eight.truncate(a, b)), highest), isNan);
    const isSigned = v128.or(v128.andnot(Eight.isNegative(a, b), i16x8.eq(ranks, i16x8.splat(0))), isNan);
    Eight.storeBytes(to, v128.or(ranks, v128.and(isSigned, signBit)));
  }
  translate(codec.byteTable, codes, <u32>(to - codes), codes);
}

/** `count` is a multiple of 32. Returns whether there was a NaN that the type has no code for. Not for binary32. */
export function encodeElements(codec: Codec, saturates: bool, values: usize, count: u32, codes: usize): bool {
  const end = values + count * 4;
  if (codec.coder === Coder.minifloat) {
    return encodeMinifloats(codec, saturates, values, end, codes) && codec.nanCode === 0;
  }
  if (codec.coder === Coder.bf16) encodeBf16(codec, saturates, values, end, codes);
  else if (codec.coder === Coder.hif8) encodeHif8(codec, saturates, values, end, codes);
  else encodeE8m0(saturates, values, end, codes);
  return false;
}
