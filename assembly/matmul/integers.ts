// Decoding a strip to integers.

import { LOW_BYTES } from "../constants";
import { IntegerDecoder } from "../decoders/decoder";
import { withIntegerDecoder } from "../decoders/dispatch";
import { Packing } from "../elements/packing";
import { Layout } from "../layout";
import { Simd } from "../simd";
import { Shorts } from "./multipliers";
import { Strip } from "./strip";

/** These take one `quad` of one `half` of an octet's slots. `word` is that half's `Packing.word`. */
export class Integers {
  /** The `table` of the next two. */
  @inline static table<D extends IntegerDecoder>(isShorts: bool, lookUps: usize): v128 {
    return isShorts && isDefined(changetype<D>(0).factors) ? v128.load(lookUps, 48) : v128.load(lookUps);
  }

  @inline static bytes<D extends IntegerDecoder>(
    half: i32,
    quad: i32,
    word: v128,
    octet: usize,
    toDoublings: usize,
    extra: v128,
    nibbles: v128,
    table: v128,
  ): v128 {
    const decoder = changetype<D>(0);
    const codes = Packing.quad(decoder.bits(), nibbles, word, octet, half, quad);
    if (!isDefined(decoder.integers)) return codes;
    else return decoder.integers(codes, table, extra, octet + toDoublings + (half * 8 + quad * Layout.quadBytes(4)));
  }

  /** The two-way dot product, with one factor of each pair zero, widens and multiplies at once. */
  @inline static product<D>(signed: v128, factors: v128, part: i32): v128 {
    if (ASC_FEATURE_RELAXED_SIMD)
      return i16x8.relaxed_dot_i8x16_i7x16_s(signed, changetype<D>(0).factor(factors, part, part === 1));
    return i16x8.mul(Simd.widenSignedBytes(signed, part), changetype<D>(0).factor(factors, part, false));
  }

  /** Stores its two steps of shorts at `to`, or else adds their products with `x` and `nextX` to `sum`. */
  @inline static shorts<D extends IntegerDecoder>(
    stores: bool,
    half: i32,
    quad: i32,
    word: v128,
    octet: usize,
    toDoublings: usize,
    extra: v128,
    nibbles: v128,
    table: v128,
    lowBytes: v128,
    to: usize,
    x: v128,
    nextX: v128,
    sum: v128,
  ): v128 {
    const decoder = changetype<D>(0);
    let even = word;
    let odd = word;
    if (isDefined(decoder.factors)) {
      const codes = Packing.quad(decoder.bits(), nibbles, word, octet, half, quad);
      const index = decoder.index(codes, nibbles);
      const signed = decoder.signedBytes(index, table);
      const factors = decoder.factors(
        codes,
        index,
        extra,
        octet + toDoublings + (half * 8 + quad * Layout.quadBytes(4)),
      );
      even = Integers.product<D>(signed, factors, 0);
      odd = Integers.product<D>(signed, factors, 1);
    } else {
      const bytes = Integers.bytes<D>(half, quad, word, octet, toDoublings, extra, nibbles, table);
      even = Simd.widenBytes(bytes, lowBytes, 0);
      odd = Simd.widenBytes(bytes, lowBytes, 1);
    }
    if (!stores) return changetype<Shorts>(0).step(nextX, odd, changetype<Shorts>(0).step(x, even, sum));
    v128.store(to, even);
    v128.store(to, odd, 32);
    return sum;
  }
}

class Expand {
  @inline static half<D extends IntegerDecoder>(
    isShorts: bool,
    half: i32,
    w: usize,
    toDoublings: usize,
    extra: v128,
    nibbles: v128,
    table: v128,
    lowBytes: v128,
    to: usize,
  ): void {
    const word = Packing.word(changetype<D>(0).bits(), w, half);
    if (isShorts) {
      Integers.shorts<D>(true, half, 0, word, w, toDoublings, extra, nibbles, table, lowBytes, to, word, word, word);
      Integers.shorts<D>(
        true,
        half,
        1,
        word,
        w,
        toDoublings,
        extra,
        nibbles,
        table,
        lowBytes,
        to + 64,
        word,
        word,
        word,
      );
    } else {
      v128.store(to, Integers.bytes<D>(half, 0, word, w, toDoublings, extra, nibbles, table));
      v128.store(to, Integers.bytes<D>(half, 1, word, w, toDoublings, extra, nibbles, table), 32);
    }
  }

  @inline static strip<D extends IntegerDecoder>(isShorts: bool, strip: Strip, to: usize): void {
    const octetBytes = Layout.octetBytes(changetype<D>(0).bits());
    const lookUps = strip.codec.lookUps;
    const extra = v128.load(lookUps, 64);
    const toDoublings = strip.toDoublings;
    const table = Integers.table<D>(isShorts, lookUps);
    const nibbles = Packing.nibbleMask();
    const lowBytes = v128.load32_splat(LOW_BYTES);
    for (let w = strip.begin, end = strip.end; w !== end; w += octetBytes, to += isShorts ? 128 : 64) {
      Expand.half<D>(isShorts, 0, w, toDoublings, extra, nibbles, table, lowBytes, to);
      Expand.half<D>(isShorts, 1, w, toDoublings, extra, nibbles, table, lowBytes, to + 16);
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
