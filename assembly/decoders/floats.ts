// The decoders of types with a wide range. src/runtime/look-ups.ts makes their tables.
//
// Unless they may be quick, those of a byte first normalize: a magnitude becomes a byte of exponent and mantissa whose
// lowest exponent is 1, so that nothing but zero has a binary32 exponent of 0. The byte above has the sign.

import { Care } from "../abi";
import { BYTE_SIGNS, HIGH_HALF } from "../constants";
import { F16 } from "../elements/f16";
import { Simd } from "../simd";
import { Bf16Columns } from "./decoder";

const HIF8_SIGNS = memory.data<u32>([0x08080808]);
const E3M2_FIELDS = memory.data<u32>([0x83e00000]);
const LOW_SIX_BITS = memory.data<u32>([0x003f003f]);
const HIGH_SIX_BITS = memory.data<u32>([0x3f003f00]);
const E4M3_FIELDS = memory.data<u32>([0x87f00000]);
const E5M2_FIELDS = memory.data<u32>([0x8fe00000]);

/**
 * An IEEE-like type, moved to the top of a byte. `Self` gives its `bits`, and its `mantissaBits` down to the byte's end.
 * Its tables are the largest finite magnitude; what normalizing adds to magnitudes 0 to 15, and so to all above; and
 * the mask of a magnitude.
 */
class MinifloatDecoder<Self> {
  @inline hasGain(): bool {
    return true;
  }

  @inline needsCare(): bool {
    return true;
  }

  @inline zips(care: Care): bool {
    return care !== Care.Quick;
  }

  /** The codes at the top of their bytes. The quick way wants the even columns in the high bytes: it loads a byte early. */
  @inline key(care: Care, codes: v128, _nibbles: v128, at: usize, half: i32): v128 {
    if (changetype<Self>(0).bits() === 6) return i16x8.shl(codes, care === Care.Quick ? 10 : 2);
    return care === Care.Quick ? v128.load(at - 1 + half * 16) : codes;
  }

  @inline low(
    care: Care,
    codes: v128,
    key: v128,
    nibbles: v128,
    additions: v128,
    mask: v128,
    lookUps: usize,
    _at: usize,
  ): v128 {
    if (care === Care.Quick) return changetype<Self>(0).bits() === 6 ? i16x8.shl(codes, 2) : codes;
    const magnitudes = v128.and(key, mask);
    const index = i8x16.min_u(magnitudes, nibbles);
    const normalized = i8x16.add(magnitudes, Simd.lookUp(additions, index));
    if (care === Care.Normalized) return normalized;
    const exponent = i8x16.splat(<i8>((<i32>0xff) << changetype<Self>(0).mantissaBits()));
    return v128.or(normalized, v128.and(i8x16.gt_s(magnitudes, v128.load(lookUps)), exponent));
  }

  @inline high(care: Care, _codes: v128, key: v128, mask: v128, lookUps: usize): v128 {
    if (care === Care.Quick) return key;
    const mantissaBits = changetype<Self>(0).mantissaBits();
    const signs = i16x8.shr_u(v128.and(key, v128.load32_splat(BYTE_SIGNS)), 7 - mantissaBits);
    if (care === Care.Normalized) return signs;
    const isSpecial = i8x16.gt_s(v128.and(key, mask), v128.load(lookUps));
    return v128.or(signs, v128.and(isSpecial, i8x16.splat(<i8>(((<i32>1) << mantissaBits) - 1))));
  }

  /** The quick way leaves subnormals as they are, with copies of the sign above them and other codes below. */
  @inline pair(care: Care, low: v128, high: v128, part: i32): v128 {
    const mantissaBits = changetype<Self>(0).mantissaBits();
    if (care === Care.Quick) return i16x8.shr_s(part === 0 ? high : low, mantissaBits + 1);
    return i16x8.shl(Simd.zipBytes(low, high, part), 7 - mantissaBits);
  }

  @inline columnMask(care: Care): v128 {
    return v128.load32_splat(care === Care.Quick ? changetype<Self>(0).quickMask() : HIGH_HALF);
  }

  @inline column(care: Care, pair: v128, part: i32, mask: v128): v128 {
    if (part === 1) return v128.and(pair, mask);
    return care === Care.Quick ? v128.and(i32x4.shl(pair, 16), mask) : i32x4.shl(pair, 16);
  }
}

/**
 * Also a `FactoredDecoder`. By sign and exponent, table 3 gives the power of two, and table 4 what must be added to a
 * code to leave its significand.
 */
@final
export class E3m2Decoder extends MinifloatDecoder<E3m2Decoder> {
  @inline bits(): u32 {
    return 6;
  }

  @inline mantissaBits(): i32 {
    return 4;
  }

  @inline quickMask(): usize {
    return E3M2_FIELDS;
  }

  @inline fitsSevenBits(): bool {
    return false;
  }

  @inline index(codes: v128, nibbles: v128): v128 {
    return v128.and(i16x8.shr_u(codes, 2), nibbles);
  }

  @inline signedBytes(index: v128, table: v128): v128 {
    return Simd.lookUp(table, index);
  }

  @inline factors(codes: v128, index: v128, additions: v128, _doublings: usize): v128 {
    return i8x16.add(codes, Simd.lookUp(additions, index));
  }

  @inline factor(factors: v128, part: i32, inHighByte: bool): v128 {
    if (inHighByte) return v128.and(factors, v128.load32_splat(HIGH_SIX_BITS));
    return v128.and(part === 0 ? factors : i16x8.shr_u(factors, 8), v128.load32_splat(LOW_SIX_BITS));
  }
}

@final
export class E4m3Decoder extends MinifloatDecoder<E4m3Decoder> {
  @inline bits(): u32 {
    return 8;
  }

  @inline mantissaBits(): i32 {
    return 3;
  }

  @inline quickMask(): usize {
    return E4M3_FIELDS;
  }
}

@final
export class E5m2Decoder extends MinifloatDecoder<E5m2Decoder> {
  @inline bits(): u32 {
    return 8;
  }

  @inline mantissaBits(): i32 {
    return 2;
  }

  @inline quickMask(): usize {
    return E5M2_FIELDS;
  }
}

/**
 * Normalized with three mantissa bits, HiF8's magnitudes take nine bits. A stored code is one of sixteen classes, the sign,
 * and three bits. The magnitudes of a class are a base plus any setting of three adjacent bits. Tables by class give the base's ninth bit,
 * those bits' mask, and the rest of the base. The last table repeats a code's low bits, so that any three tell them apart.
 */
@final
export class Hif8Decoder extends Bf16Columns {
  @inline bits(): u32 {
    return 8;
  }

  @inline hasGain(): bool {
    return true;
  }

  @inline needsCare(): bool {
    return true;
  }

  @inline zips(_care: Care): bool {
    return true;
  }

  /** The class. */
  @inline key(_care: Care, codes: v128, nibbles: v128, _at: usize, _half: i32): v128 {
    return v128.and(i16x8.shr_u(codes, 4), nibbles);
  }

  @inline low(
    care: Care,
    codes: v128,
    key: v128,
    nibbles: v128,
    masks: v128,
    bases: v128,
    lookUps: usize,
    _at: usize,
  ): v128 {
    const repeated = Simd.lookUp(v128.load(lookUps, 48), v128.and(codes, nibbles));
    const normalized = i8x16.add(v128.and(repeated, Simd.lookUp(masks, key)), Simd.lookUp(bases, key));
    if (care !== Care.Full) return normalized;
    const infinities = v128.bitselect(i8x16.splat(<i8>0xf8), normalized, Hif8Decoder.isInfinite(codes));
    return v128.or(infinities, i8x16.eq(codes, i8x16.splat(8)));
  }

  @inline high(care: Care, codes: v128, key: v128, _bases: v128, lookUps: usize): v128 {
    const signs = v128.and(codes, v128.load32_splat(HIF8_SIGNS));
    const above = v128.or(Simd.lookUp(v128.load(lookUps), key), signs);
    if (care !== Care.Full) return above;
    return v128.or(
      above,
      v128.and(v128.or(Hif8Decoder.isInfinite(codes), i8x16.eq(codes, i8x16.splat(8))), i8x16.splat(7)),
    );
  }

  @inline pair(_care: Care, low: v128, high: v128, part: i32): v128 {
    return i16x8.shl(Simd.zipBytes(low, high, part), 4);
  }

  /** Infinity is stored as 0xf7 and 0xff, and NaN as 0x08. */
  @inline private static isInfinite(codes: v128): v128 {
    return i8x16.eq(v128.or(codes, i8x16.splat(8)), i8x16.splat(-1));
  }
}

@final
export class F16Decoder {
  @inline bits(): u32 {
    return 16;
  }

  @inline hasGain(): bool {
    return true;
  }

  @inline needsCare(): bool {
    return true;
  }

  @inline columnMask(_care: Care): v128 {
    return F16.quickMask();
  }

  @inline column(care: Care, pair: v128, _part: i32, mask: v128): v128 {
    return care === Care.Quick ? F16.widenQuickly(pair, mask) : F16.widen(care === Care.Full, pair);
  }
}

@final
export class Bf16Decoder extends Bf16Columns {
  @inline bits(): u32 {
    return 16;
  }

  @inline hasGain(): bool {
    return false;
  }

  @inline needsCare(): bool {
    return false;
  }
}

@final
export class F32Decoder extends Bf16Columns {
  @inline bits(): u32 {
    return 32;
  }

  @inline hasGain(): bool {
    return false;
  }

  @inline needsCare(): bool {
    return false;
  }
}
