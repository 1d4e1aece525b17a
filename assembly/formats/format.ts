import { ScaleRule } from "../abi";
import { Simd } from "../simd";

/**
 * All that the kernels know of a format. Kernels are generic over this, and reach it through `changetype<F>(0)`: the
 * classes have no state, and every call is inlined.
 *
 * A "word" is eight columns of four rows, a row in each 32-bit lane. Its even columns are decoded together,
 * then its odd ones. `mask` is the value of `mask()`, which kernels hold in a register.
 */
export interface Format {
  /** Values that share a scale: 16 or 32. */
  group(): u32;
  /** Whether every dequantized value is a BF16 value. */
  fitsBf16(): bool;
  hasTensorScale(): bool;
  mask(): v128;

  /** The codes in the even (`part` 0) or odd columns of a word or a block, a byte each. */
  codes(mask: v128, packed: v128, part: i32): v128;
  /** What one of the `Tables` has for each code. */
  lookUp(table: v128, codes: v128): v128;

  /** Reads eight scale codes, for `scales`. */
  loadScales(at: usize): v128;
  /** The multipliers of the first (`half` 0) or last four. */
  scales(loaded: v128, half: i32, tensorScale: v128): v128;

  /** The scale of a whole tensor, given the bits of its largest magnitude. */
  tensorScale(largest: i32): f32;
  /** The scale codes, as i32, of four groups with these largest magnitudes. */
  chooseScales(largest: v128, rule: ScaleRule, tensorScale: v128): v128;
  /** For each of those codes, the argument of `unscale`. */
  factors(codes: v128, tensorScale: v128): v128;
  /** Brings values into the elements' range. */
  unscale(values: v128, factor: v128): v128;
  /** The element codes of sixteen unscaled values, a byte each. */
  encode(a: v128, b: v128, c: v128, d: v128): v128;
  /** Packs 32 codes into a block. */
  pack(first: v128, second: v128): v128;
}

export class Decode {
  /** Four columns of a word, as the format's integers. */
  @inline static integers<F extends Format>(table: v128, mask: v128, word: v128, part: i32): v128 {
    return changetype<F>(0).lookUp(table, changetype<F>(0).codes(mask, word, part));
  }

  /** The argument of `split`. It is kept in a register: engines rebuild the pattern of a shuffle each time. */
  @inline static splitter(): v128 {
    return v128.load(memory.data<u8>([0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15], 16));
  }

  /**
   * Moves each row's first two bytes to the low half of a word. Zipping the low and high bytes of its values then puts
   * every row back in its own lane, as a pair of BF16 columns.
   */
  @inline static split(word: v128, splitter: v128): v128 {
    return Simd.lookUp(word, splitter);
  }

  /** The last argument of `second`. */
  @inline static highHalves(): v128 {
    return v128.load32_splat(memory.data<u32>([0xffff0000]));
  }

  /** The first column of such a pair, as binary32. */
  @inline static first(pair: v128): v128 {
    return i32x4.shl(pair, 16);
  }

  @inline static second(pair: v128, highHalves: v128): v128 {
    return v128.and(pair, highHalves);
  }
}

/** A format's tables, which TypeScript derives from its record. */
export class Tables {
  /** For each code, its value in units, plus the offset. */
  @inline static integers(tables: usize): v128 {
    return v128.load(tables);
  }

  /** For each code, the low byte of its value in BF16. */
  @inline static lowBytes(tables: usize): v128 {
    return v128.load(tables, 16);
  }

  @inline static highBytes(tables: usize): v128 {
    return v128.load(tables, 32);
  }

  /** Every element is a whole number times this. */
  @inline static unit(tables: usize): f32 {
    return load<f32>(tables, 48);
  }

  /** Added to those whole numbers, it makes them valid 7-bit operands. */
  @inline static offset(tables: usize): i32 {
    return load<i32>(tables, 52);
  }
}
