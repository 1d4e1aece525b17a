import { ScaleRule } from "../abi";

/**
 * All that the kernels know of a format. Kernels are generic over this, and reach it through `changetype<F>(0)`: the
 * classes have no state, and every call is inlined.
 *
 * A "word" is eight columns of four rows, a row in each 32-bit lane. Its columns come out in kernel order:
 * 0, 2, 4, 6, then 1, 3, 5, 7. `mask` is the value of `mask()`, which kernels hold in a register.
 */
export interface Format {
  /** Values that share a scale: 16 or 32. */
  group(): u32;
  /** Whether every dequantized value is a BF16 value. */
  fitsBf16(): bool;
  mask(): v128;

  /** The first (`part` 0) or last four columns of a word, as bytes. */
  integers(table: v128, mask: v128, word: v128, part: i32): v128;
  /** Columns `2 · pair` and `2 · pair + 1` of a word, as BF16 in the two halves of each lane. */
  floatPair(lowBytes: v128, highBytes: v128, mask: v128, word: v128, pair: i32): v128;
  /** Values `8 · eighth` to `8 · eighth + 7` of one block's codes, as BF16 in their natural order. */
  floatRun(lowBytes: v128, highBytes: v128, mask: v128, codes: v128, eighth: i32): v128;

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
