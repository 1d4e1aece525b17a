// Decoding a strip to integers.

import { BLOCK, PANEL } from "../abi";
import { IntegerDecoder } from "../decoders/decoder";
import { withIntegerDecoder } from "../decoders/dispatch";
import { Packing } from "../elements/packing";
import { Layout } from "../layout";
import { Shorts } from "./multipliers";
import { Strip } from "./strip";

export class Integers {
  /** One quad of one `half` of an octet's slots. `word` is that half's first vector. */
  @inline static quad<D extends IntegerDecoder>(
    half: i32,
    quad: i32,
    word: v128,
    octet: usize,
    toDoublings: usize,
    lookUps: usize,
    mask: v128,
    table: v128,
  ): v128 {
    const decoder = changetype<D>(0);
    const codes = Packing.quad(decoder.bits(), mask, word, octet, half, quad);
    return decoder.integers(codes, table, lookUps, octet + toDoublings + (half * 4 + quad * Layout.quadBytes(4)));
  }
}

class Expand {
  /** Stores four columns of four rows, leaving room for the other four rows. */
  @inline static put(isShorts: bool, to: usize, bytes: v128, lowBytes: v128): void {
    v128.store(to, isShorts ? Shorts.widen(bytes, lowBytes, 0) : bytes);
    if (isShorts) v128.store(to, Shorts.widen(bytes, lowBytes, 1), 32);
  }

  @inline static strip<D extends IntegerDecoder>(isShorts: bool, strip: Strip, to: usize): void {
    const bits = changetype<D>(0).bits();
    const quadBytes: u32 = isShorts ? 64 : 32;
    const lookUps = strip.codec.lookUps;
    const toDoublings = strip.toDoublings;
    const table = v128.load(lookUps);
    const mask = Packing.nibbleMask();
    const lowBytes = Shorts.lowBytes();
    for (let w = strip.begin, end = strip.end; w !== end; w += Layout.octetBytes(bits), to += 2 * quadBytes) {
      const a = Packing.word(bits, w, 0);
      const b = Packing.word(bits, w, 1);
      Expand.put(isShorts, to, Integers.quad<D>(0, 0, a, w, toDoublings, lookUps, mask, table), lowBytes);
      Expand.put(isShorts, to + 16, Integers.quad<D>(1, 0, b, w, toDoublings, lookUps, mask, table), lowBytes);
      Expand.put(isShorts, to + quadBytes, Integers.quad<D>(0, 1, a, w, toDoublings, lookUps, mask, table), lowBytes);
      Expand.put(
        isShorts,
        to + (quadBytes + 16),
        Integers.quad<D>(1, 1, b, w, toDoublings, lookUps, mask, table),
        lowBytes,
      );
    }
  }

  run<D extends IntegerDecoder>(strip: Strip, to: usize, _sums: usize, columns: u32): void {
    if (columns === 2) Expand.strip<D>(true, strip, to);
    else if (ASC_FEATURE_RELAXED_SIMD && changetype<D>(0).fitsSevenBits()) Expand.strip<D>(false, strip, to);
  }
}

/** Writes two vectors for each step of `columns`, which is 2 for shorts and 4 for bytes. The scales stay in the strip. */
export function expandIntegers(strip: Strip, columns: u32, to: usize): void {
  withIntegerDecoder<Expand>(strip, to, 0, columns);
}

/** Whether `BytePairs` can sum whole blocks of a strip that is expanded as bytes, whatever the activations. */
export function fitsPairs(strip: Strip, expanded: usize): bool {
  const offset = i8x16.splat(<i8>strip.codec.offset);
  let most = i32x4.splat(0);
  for (let left = strip.blocks; left > 0; left--) {
    let a = i32x4.splat(0);
    let b = a;
    // Eight magnitudes of up to 31 fit a byte.
    for (const end = expanded + BLOCK * PANEL; expanded !== end; expanded += 32) {
      a = i8x16.add(a, i8x16.abs(i8x16.sub(v128.load(expanded), offset)));
      b = i8x16.add(b, i8x16.abs(i8x16.sub(v128.load(expanded, 16), offset)));
    }
    most = v128.or(most, v128.or(i16x8.extadd_pairwise_i8x16_u(a), i16x8.extadd_pairwise_i8x16_u(b)));
  }
  // With activations up to 128, the magnitudes in each half of a lane must add up to under 256.
  return !v128.any_true(i16x8.shr_u(most, 8));
}

/** Splits such a strip into two halves that add up to it, and that do fit. The second goes to `rest`. */
export function halveIntegers(strip: Strip, expanded: usize, rest: usize): void {
  const offset = i8x16.splat(<i8>strip.codec.offset);
  for (const end = expanded + strip.blocks * BLOCK * PANEL; expanded !== end; expanded += 16, rest += 16) {
    const whole = v128.load(expanded);
    const half = i8x16.avgr_u(whole, offset);
    v128.store(expanded, half);
    v128.store(rest, i8x16.add(i8x16.sub(whole, half), offset));
  }
}
