// Decoding a strip to integers.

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
    return decoder.integers(codes, table, lookUps, octet + toDoublings + (half * 8 + quad * 4));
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
    const mask = Packing.mask(bits);
    const lowBytes = Shorts.lowBytes();
    for (let w = strip.begin, end = strip.end; w !== end; w += Layout.octetBytes(bits), to += 2 * quadBytes) {
      const a = v128.load(w);
      const b = v128.load(w, 16);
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
