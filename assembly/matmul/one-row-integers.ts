// One row of integer operands times two strips that are decoded in registers. Memory serves two streams faster than one.

import { LOW_BYTES } from "../constants";
import { IntegerDecoder } from "../decoders/decoder";
import { withIntegerDecoder } from "../decoders/dispatch";
import { Packing } from "../elements/packing";
import { Layout } from "../layout";
import { Integers } from "./integers";
import { Multiplier, Ones, Sums } from "./multipliers";
import { Strip } from "./strip";
import { StripScales, withScales } from "./strip-scales";

class Direct {
  /** Adds one `half` of an octet's slots. Bytes take only `x0` and `x2`. */
  @inline static octet<D extends IntegerDecoder, M extends Multiplier>(
    half: i32,
    w: usize,
    toDoublings: usize,
    extra: v128,
    nibbles: v128,
    table: v128,
    lowBytes: v128,
    x0: v128,
    x1: v128,
    x2: v128,
    x3: v128,
    sum: v128,
  ): v128 {
    const multiplier = changetype<M>(0);
    const word = Packing.word(changetype<D>(0).bits(), w, half);
    if (multiplier.columns() === 2) {
      sum = Integers.shorts<D>(false, half, 0, word, w, toDoublings, extra, nibbles, table, lowBytes, 0, x0, x1, sum);
      return Integers.shorts<D>(false, half, 1, word, w, toDoublings, extra, nibbles, table, lowBytes, 0, x2, x3, sum);
    }
    sum = multiplier.step(x0, Integers.bytes<D>(half, 0, word, w, toDoublings, extra, nibbles, table), sum);
    return multiplier.step(x2, Integers.bytes<D>(half, 1, word, w, toDoublings, extra, nibbles, table), sum);
  }

  @inline static flush<M extends Multiplier, S>(
    strip: Strip,
    sums: usize,
    a: v128,
    b: v128,
    ones: v128,
    xScale: v128,
    at: usize,
  ): void {
    const loaded = StripScales.load<S>(at);
    Sums.add<M>(
      sums,
      a,
      b,
      ones,
      xScale,
      StripScales.half<S>(strip, at, 0, loaded),
      StripScales.half<S>(strip, at, 1, loaded),
    );
  }
}

/** Sums `a` and `b` are the strip's, and `c` and `d` its partner's. */
function sumTwoStrips<D extends IntegerDecoder, M extends Multiplier, S>(
  strip: Strip,
  x: usize,
  sums: usize,
  otherSums: usize,
): void {
  const bits = changetype<D>(0).bits();
  const isShorts = changetype<M>(0).columns() === 2;
  const lookUps = strip.codec.lookUps;
  const extra = v128.load(lookUps, 64);
  const table = Integers.table<D>(isShorts, lookUps);
  const nibbles = Packing.nibbleMask();
  const constant = isShorts ? v128.load32_splat(LOW_BYTES) : Ones.load();
  const loadsTables = bits === 6 || isDefined(changetype<D>(0).factors);
  const groupBytes = strip.group * bits;
  const toDoublings = strip.toDoublings;
  const otherToDoublings = strip.partner.toDoublings;
  const end = strip.end;
  let w = strip.begin;
  let otherW = strip.partner.begin;
  let scales = StripScales.first<S>(strip);
  const toOtherScales = StripScales.first<S>(strip.partner) - scales;
  do {
    let a = v128.load32_splat(x);
    let b = a;
    let c = a;
    let d = c;
    const groupEnd = w + groupBytes;
    do {
      const x0 = v128.load32_splat(x, 4);
      const x1 = v128.load32_splat(x, 8);
      const x2 = isShorts ? v128.load32_splat(x, 12) : x1;
      const x3 = isShorts ? v128.load32_splat(x, 16) : x1;
      a = Direct.octet<D, M>(0, w, toDoublings, extra, nibbles, table, constant, x0, x1, x2, x3, a);
      b = Direct.octet<D, M>(1, w, toDoublings, extra, nibbles, table, constant, x0, x1, x2, x3, b);
      // Never taken. The branch keeps older V8 from hoisting all the loads and running out of registers.
      if (loadsTables && w === end) break;
      c = Direct.octet<D, M>(0, otherW, otherToDoublings, extra, nibbles, table, constant, x0, x1, x2, x3, c);
      d = Direct.octet<D, M>(1, otherW, otherToDoublings, extra, nibbles, table, constant, x0, x1, x2, x3, d);
      otherW += Layout.octetBytes(bits);
      w += Layout.octetBytes(bits);
      x += isShorts ? 16 : 8;
    } while (w !== groupEnd);

    const xScale = v128.load32_splat(x, 4);
    Direct.flush<M, S>(strip, sums, a, b, constant, xScale, scales);
    Direct.flush<M, S>(strip.partner, otherSums, c, d, constant, xScale, scales + toOtherScales);
    x += 8;
    scales += StripScales.groupBytes<S>();
  } while (w !== end);
}

class Kernel<M extends Multiplier> {
  run<D extends IntegerDecoder>(strip: Strip, x: usize, sums: usize, toOtherSums: u32): void {
    if (changetype<M>(0).columns() === 4 && !changetype<D>(0).fitsSevenBits()) return;
    withScales<Kernel<M>, D>(strip, x, sums, toOtherSums);
  }

  @inline runWith<D extends IntegerDecoder, S>(strip: Strip, x: usize, sums: usize, toOtherSums: u32): void {
    sumTwoStrips<D, M, S>(strip, x, sums, sums + toOtherSums);
  }
}

/** Adds a strip and its partner, which are of one length, times one operand row to eight sums each. */
export function oneRowIntegers<M extends Multiplier>(strip: Strip, x: usize, sums: usize, otherSums: usize): void {
  withIntegerDecoder<Kernel<M>>(strip, x, sums, <u32>(otherSums - sums));
}
