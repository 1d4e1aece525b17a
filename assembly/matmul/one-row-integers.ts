// One row of integer operands times two strips that are decoded in registers. Memory serves two streams faster than one.

import { PANEL, Scaling } from "../abi";
import { IntegerDecoder } from "../decoders/decoder";
import { withIntegerDecoder } from "../decoders/dispatch";
import { Packing } from "../elements/packing";
import { Layout } from "../layout";
import { E4m3Scale, E8m0Scale } from "../scales/block-scales";
import { Integers } from "./integers";
import { Multiplier, Ones, Shorts, Sums } from "./multipliers";
import { SCALES_BYTES, STRIP_BYTES, Strip } from "./strip";

class Staged {}

class Direct {
  @inline static flush<M extends Multiplier, S>(
    strip: Strip,
    sums: usize,
    a: v128,
    b: v128,
    ones: v128,
    xScale: v128,
    scales: usize,
  ): void {
    const scale = changetype<S>(0);
    if (isDefined(scale.convert)) {
      const converted = scale.convert(v128.load8x8_u(scales));
      const tensorScale = v128.load32_splat(changetype<usize>(strip), offsetof<Strip>("tensorScale"));
      Sums.add<M>(
        sums,
        a,
        b,
        ones,
        xScale,
        scale.scales(converted, 0, tensorScale),
        scale.scales(converted, 1, tensorScale),
      );
    } else {
      Sums.add<M>(sums, a, b, ones, xScale, v128.load(scales), v128.load(scales, 16));
    }
  }

  /** Adds four columns: one step of bytes, or two of shorts. */
  @inline static quad<M extends Multiplier>(x: v128, nextX: v128, weights: v128, lowBytes: v128, sum: v128): v128 {
    const multiplier = changetype<M>(0);
    if (multiplier.columns() === 4) return multiplier.step(x, weights, sum);
    const half = multiplier.step(x, Shorts.widen(weights, lowBytes, 0), sum);
    return multiplier.step(nextX, Shorts.widen(weights, lowBytes, 1), half);
  }

  /** Adds one `half` of an octet's slots. */
  @inline static octet<D extends IntegerDecoder, M extends Multiplier>(
    half: i32,
    w: usize,
    toDoublings: usize,
    lookUps: usize,
    mask: v128,
    table: v128,
    lowBytes: v128,
    x0: v128,
    x1: v128,
    x2: v128,
    x3: v128,
    sum: v128,
  ): v128 {
    const word = Packing.word(changetype<D>(0).bits(), w, half);
    sum = Direct.quad<M>(x0, x1, Integers.quad<D>(half, 0, word, w, toDoublings, lookUps, mask, table), lowBytes, sum);
    return Direct.quad<M>(x2, x3, Integers.quad<D>(half, 1, word, w, toDoublings, lookUps, mask, table), lowBytes, sum);
  }
}

/** Sums `a` and `b` are the strip's, and `c` and `d` its partner's. S is their `BlockScale`, or `Staged`. */
function sumTwoStrips<D extends IntegerDecoder, M extends Multiplier, S>(
  strip: Strip,
  x: usize,
  sums: usize,
  otherSums: usize,
): void {
  const bits = changetype<D>(0).bits();
  const isShorts = changetype<M>(0).columns() === 2;
  const lookUps = strip.codec.lookUps;
  const table = v128.load(lookUps);
  const mask = Packing.nibbleMask();
  const constant = isShorts ? Shorts.lowBytes() : Ones.load();
  const groupBytes = strip.group * bits;
  const toDoublings = strip.toDoublings;
  const otherToDoublings = strip.partner.toDoublings;
  const end = strip.end;
  let w = strip.begin;
  let otherW = strip.partner.begin;
  const isStaged = !isDefined(changetype<S>(0).convert);
  let scales = isStaged ? strip.scales : strip.codes;
  const toOtherScales = isStaged ? STRIP_BYTES : strip.partner.codes - scales;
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
      a = Direct.octet<D, M>(0, w, toDoublings, lookUps, mask, table, constant, x0, x1, x2, x3, a);
      b = Direct.octet<D, M>(1, w, toDoublings, lookUps, mask, table, constant, x0, x1, x2, x3, b);
      c = Direct.octet<D, M>(0, otherW, otherToDoublings, lookUps, mask, table, constant, x0, x1, x2, x3, c);
      d = Direct.octet<D, M>(1, otherW, otherToDoublings, lookUps, mask, table, constant, x0, x1, x2, x3, d);
      otherW += Layout.octetBytes(bits);
      w += Layout.octetBytes(bits);
      x += isShorts ? 16 : 8;
    } while (w !== groupEnd);

    const xScale = v128.load32_splat(x, 4);
    Direct.flush<M, S>(strip, sums, a, b, constant, xScale, scales);
    Direct.flush<M, S>(strip, otherSums, c, d, constant, xScale, scales + toOtherScales);
    x += 8;
    scales += <u32>(isStaged ? SCALES_BYTES : PANEL);
  } while (w !== end);
}

class Kernel<M extends Multiplier> {
  run<D extends IntegerDecoder>(strip: Strip, x: usize, sums: usize, toOtherSums: u32): void {
    if (changetype<M>(0).columns() === 4 && !changetype<D>(0).fitsSevenBits()) return;
    const otherSums = sums + toOtherSums;
    if (strip.unstaged === Scaling.e8m0) sumTwoStrips<D, M, E8m0Scale>(strip, x, sums, otherSums);
    else if (changetype<D>(0).bits() === 4 && strip.unstaged === Scaling.e4m3)
      sumTwoStrips<D, M, E4m3Scale>(strip, x, sums, otherSums);
    else sumTwoStrips<D, M, Staged>(strip, x, sums, otherSums);
  }
}

/** Adds a strip and its partner, which are of one length, times one operand row to eight sums each. */
export function oneRowIntegers<M extends Multiplier>(strip: Strip, x: usize, sums: usize, otherSums: usize): void {
  withIntegerDecoder<Kernel<M>>(strip, x, sums, <u32>(otherSums - sums));
}
