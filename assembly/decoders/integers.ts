// The decoders of types whose elements fit a byte as whole numbers. src/runtime/look-ups.ts makes their tables.

import { Care } from "../abi";
import { SIX_BITS } from "../constants";
import { Simd } from "../simd";
import { Bf16Columns } from "./decoder";

const ONE = memory.data<u32>([1]);
const E1M2_TABLE_OFFSET = memory.data<u32>([0x07070707]);
const E1M2_OFFSET = memory.data<u32>([0x1c1c1c1c]);
const E2M3_UPPER_END = memory.data<u32>([0x30303030]);

/** Its tables are the integers, then the low and high bytes of the values in BF16. */
@final
export class E2m1Decoder extends Bf16Columns {
  @inline bits(): u32 {
    return 4;
  }

  @inline fitsSevenBits(): bool {
    return true;
  }

  @inline isOneLookUp(): bool {
    return true;
  }

  @inline integers(codes: v128, table: v128, _extra: v128, _doublings: usize): v128 {
    return Simd.lookUp(table, codes);
  }

  @inline hasGain(): bool {
    return false;
  }

  @inline needsCare(): bool {
    return false;
  }

  @inline zips(_care: Care): bool {
    return true;
  }

  @inline key(_care: Care, codes: v128, _nibbles: v128, _at: usize, _half: i32): v128 {
    return codes;
  }

  @inline low(
    _care: Care,
    codes: v128,
    _key: v128,
    _nibbles: v128,
    first: v128,
    _second: v128,
    _lookUps: usize,
    _at: usize,
  ): v128 {
    return Simd.lookUp(first, codes);
  }

  @inline high(_care: Care, codes: v128, _key: v128, second: v128, _lookUps: usize): v128 {
    return Simd.lookUp(second, codes);
  }

  @inline pair(_care: Care, low: v128, high: v128, part: i32): v128 {
    return Simd.zipBytes(low, high, part);
  }
}

/** Makes floats by converting the integers of `Self`. The tables are theirs twice, then the offset in every byte. */
class ConvertingDecoder<Self> {
  @inline hasGain(): bool {
    return true;
  }

  @inline needsCare(): bool {
    return false;
  }

  @inline zips(_care: Care): bool {
    return false;
  }

  @inline key(_care: Care, codes: v128, _nibbles: v128, _at: usize, _half: i32): v128 {
    return codes;
  }

  @inline low(
    _care: Care,
    codes: v128,
    _key: v128,
    _nibbles: v128,
    first: v128,
    second: v128,
    lookUps: usize,
    doublings: usize,
  ): v128 {
    if (changetype<Self>(0).bits() === 8) return codes;
    return i8x16.sub(changetype<Self>(0).integers(codes, first, v128.load(lookUps, 64), doublings), second);
  }

  @inline high(_care: Care, codes: v128, _key: v128, _second: v128, _lookUps: usize): v128 {
    return codes;
  }

  @inline pair(_care: Care, low: v128, _high: v128, part: i32): v128 {
    return Simd.widenSignedBytes(low, part);
  }

  @inline columnMask(_care: Care): v128 {
    return v128.load32_splat(ONE);
  }

  @inline column(_care: Care, pair: v128, part: i32, lowOnes: v128): v128 {
    return f32x4.convert_i32x4_s(part === 0 ? i32x4.dot_i16x8_s(pair, lowOnes) : i32x4.shr_s(pair, 16));
  }
}

/** HiF4's elements, doubled as their flags say. Its table gives -7 to 7 as 0 to 14, and table 3 as they are. */
@final
export class E1m2Decoder extends ConvertingDecoder<E1m2Decoder> {
  @inline bits(): u32 {
    return 4;
  }

  @inline fitsSevenBits(): bool {
    return true;
  }

  /** Two bytes are multiplied as one number. Any borrow between them is repaid, as each ends between 0 and 56. */
  @inline integers(codes: v128, table: v128, _extra: v128, doublings: usize): v128 {
    const signed = i16x8.sub(Simd.lookUp(table, codes), v128.load32_splat(E1M2_TABLE_OFFSET));
    return i16x8.add(i16x8.mul(signed, v128.load8x8_u(doublings)), v128.load32_splat(E1M2_OFFSET));
  }

  @inline index(codes: v128, _nibbles: v128): v128 {
    return codes;
  }

  @inline signedBytes(codes: v128, table: v128): v128 {
    return Simd.lookUp(table, codes);
  }

  @inline factors(_codes: v128, _index: v128, _extra: v128, doublings: usize): v128 {
    return v128.load8x8_u(doublings);
  }

  @inline factor(factors: v128, _part: i32, inHighByte: bool): v128 {
    return inHighByte ? i16x8.shl(factors, 8) : factors;
  }
}

/**
 * Codes are stored in order of value, with -0 first and +0 at 32. From 16 to 48 they rise by one unit each, and a table
 * for each end, 0 and 4, has what must be added there.
 */
@final
export class E2m3Decoder extends ConvertingDecoder<E2m3Decoder> {
  @inline bits(): u32 {
    return 6;
  }

  @inline fitsSevenBits(): bool {
    return true;
  }

  @inline integers(bytes: v128, table: v128, upper: v128, _doublings: usize): v128 {
    const codes = v128.and(bytes, v128.load32_splat(SIX_BITS));
    const above = i8x16.sub_sat_u(codes, v128.load32_splat(E2M3_UPPER_END));
    return i8x16.add(i8x16.add(codes, i8x16.swizzle(table, codes)), Simd.lookUp(upper, above));
  }
}

/** Its table is the offset. */
@final
export class Int8Decoder extends ConvertingDecoder<Int8Decoder> {
  @inline bits(): u32 {
    return 8;
  }

  @inline fitsSevenBits(): bool {
    return false;
  }

  @inline integers(codes: v128, table: v128, _extra: v128, _doublings: usize): v128 {
    return v128.xor(codes, table);
  }
}
