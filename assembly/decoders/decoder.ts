import { Care } from "../abi";
import { HIGH_HALF } from "../constants";

/**
 * All that the kernels of `multiply` know of an element type. They are generic over this, and reach it through
 * `changetype<D>(0)`: the classes have no state, and every call is inlined.
 *
 * A vector of codes is a quad: four columns of four rows, a row in each 32-bit lane. It becomes floats in stages, each a
 * method, as engines do not share repeated work. `first` and `second` are the codec's `lookUps` 1 and 2, which kernels
 * hold in registers, as they do the mask `nibbles`. Types of 16 bits have only `column`, for `part` 1.
 */
export interface Decoder {
  bits(): u32;
  /** Whether `Care` makes a difference. */
  needsCare(): bool;
  /** Whether the gain may be other than 1. */
  hasGain(): bool;
  /** Whether `pair` zips its two vectors. Unless the codes were split, `part` 0 then has rows 0 and 1, and 1 the rest. */
  zips(care: Care): bool;
  /** Work that the next two share. The quad is `half` of that at `at`. */
  key(care: Care, codes: v128, nibbles: v128, at: usize, half: i32): v128;
  /** Two bytes for each code. `doublings` is where a HiF4 quad's are staged. */
  low(
    care: Care,
    codes: v128,
    key: v128,
    nibbles: v128,
    first: v128,
    second: v128,
    lookUps: usize,
    doublings: usize,
  ): v128;
  high(care: Care, codes: v128, key: v128, second: v128, lookUps: usize): v128;
  /** Columns 0 and 2 (`part` 0), or 1 and 3, in 16-bit lanes. */
  pair(care: Care, low: v128, high: v128, part: i32): v128;
  /** The last argument of `column`, held in a register. */
  columnMask(care: Care): v128;
  /** The first (`part` 0) or second column of a pair as binary32, short of the codec's gain. */
  column(care: Care, pair: v128, part: i32, mask: v128): v128;
}

/** A type whose elements are all whole numbers of one unit. It has `integers`, or is a `FactoredDecoder`, or both. */
export interface IntegerDecoder extends Decoder {
  /** Whether `integers` are valid 7-bit operands. */
  fitsSevenBits(): bool;
  /** Left out unless `integers` does nothing but look codes up in `table`. */
  isOneLookUp(): bool;
  /** A quad's whole numbers plus the codec's offset, as unsigned bytes. `table` is `lookUps` 0, and `extra` 4. */
  integers(codes: v128, table: v128, extra: v128, doublings: usize): v128;
}

/** Gives its whole numbers as shorts, with no offset: each is a signed byte times a factor. */
export interface FactoredDecoder extends Decoder {
  /** Work that the next two share. */
  index(codes: v128, nibbles: v128): v128;
  /** `table` is `lookUps` 3. */
  signedBytes(index: v128, table: v128): v128;
  factors(codes: v128, index: v128, extra: v128, doublings: usize): v128;
  /** Those of columns 0 and 2 (`part` 0), or 1 and 3, in one byte of each 16-bit lane. They are below 128. */
  factor(factors: v128, part: i32, inHighByte: bool): v128;
}

/** The last stage of a `Decoder` whose pairs are BF16 values. A method that is overridden could not be inlined. */
export class Bf16Columns {
  @inline columnMask(_care: Care): v128 {
    return v128.load32_splat(HIGH_HALF);
  }

  @inline column(_care: Care, pair: v128, part: i32, mask: v128): v128 {
    return part === 0 ? i32x4.shl(pair, 16) : v128.and(pair, mask);
  }
}
