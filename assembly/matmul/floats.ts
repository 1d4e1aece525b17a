// Decoding a strip to binary32: into a buffer for several-rows.ts, or straight into the sums for one row.

import { BLOCK, Care, PANEL } from "../abi";
import { Decoder } from "../decoders/decoder";
import { withDecoder } from "../decoders/dispatch";
import { Packing } from "../elements/packing";
import { Layout, WORD_BYTES } from "../layout";
import { Bf16, Simd } from "../simd";
import { SCALES_BYTES, Strip } from "./strip";

/** An expanded column: two vectors, with exactly the weights that `dequantize` gives. */
export const COLUMN_BYTES: u32 = PANEL * 4;

enum Use {
  Expand,
  /** Sums a group's products with the decoder's floats, and scales the sums. */
  Sum,
  /** Scales each weight and rounds it to BF16 first: with `Bf16.roundOrdinary`, unless full care is taken. */
  SumRounded,
}

const EVEN_BYTES_FIRST = memory.data<u8>([0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15], 16);

class Column {
  /** Moves each row's columns 0 and 2 to the low half, so that zipping puts the row back in its own lane. */
  @inline static split(splits: bool, codes: v128): v128 {
    return splits ? Simd.lookUp(codes, v128.load(EVEN_BYTES_FIRST)) : codes;
  }

  /** Plain sums can stay zipped, with two lanes for each row, until their group ends. That saves a shuffle. */
  @inline static isMixed<D extends Decoder>(use: Use, care: Care): bool {
    return use === Use.Sum && Column.zips<D>(care);
  }

  @inline static zips<D extends Decoder>(care: Care): bool {
    return isDefined(changetype<D>(0).zips) && changetype<D>(0).zips(care);
  }

  @inline static operands(isMixed: bool, at: usize, step: u32): v128 {
    return isMixed ? v128.load64_splat(at + (step >> 1) * 8) : v128.load32_splat(at + step * 4);
  }

  @inline static total(isMixed: bool, even: v128, odd: v128): v128 {
    return isMixed ? f32x4.add(Simd.evenLanes(even, odd), Simd.oddLanes(even, odd)) : f32x4.add(even, odd);
  }

  /**
   * One of a quad's four steps, which take its columns in the order 0 2 1 3. Mixed sums add the same products in the same
   * order. Types of over 8 bits are read straight from `w`, and the rest come as two pairs.
   */
  @inline static step<D extends Decoder>(
    use: Use,
    care: Care,
    step: u32,
    w: usize,
    even: v128,
    odd: v128,
    mask: v128,
    gain: v128,
    scale: v128,
    at: usize,
    x: v128,
    sum: v128,
  ): v128 {
    const decoder = changetype<D>(0);
    const column = (step >> 1) + (step & 1) * 2;
    let decoded = even;
    if (decoder.bits() === 32) decoded = v128.load(w + column * WORD_BYTES);
    // Loading two bytes early puts a lane's first column in its high half.
    else if (decoder.bits() === 16)
      decoded = decoder.column(care, v128.load(w - 2 + ((column >> 1) * WORD_BYTES + (column & 1) * 2)), 1, mask);
    else if (Column.isMixed<D>(use, care)) decoded = decoder.column(care, step & 1 ? odd : even, step >> 1, mask);
    else decoded = decoder.column(care, column & 1 ? odd : even, column >> 1, mask);
    return Column.put<D>(use, care, decoded, gain, scale, at + column * COLUMN_BYTES, x, sum);
  }

  /** A `step` of sums, for a type of over 8 bits. */
  @inline static wide<D extends Decoder>(
    use: Use,
    care: Care,
    step: u32,
    w: usize,
    mask: v128,
    gain: v128,
    x: v128,
    sum: v128,
  ): v128 {
    return Column.step<D>(use, care, step, w, x, x, mask, gain, gain, 0, x, sum);
  }

  /** Stores a decoded column at `at`, or adds its products with `x` to `sum`. Types of over 8 bits have no scales. */
  @inline static put<D extends Decoder>(
    use: Use,
    care: Care,
    decoded: v128,
    gain: v128,
    scale: v128,
    at: usize,
    x: v128,
    sum: v128,
  ): v128 {
    const decoder = changetype<D>(0);
    if (use === Use.Sum) return Simd.madd(decoded, x, sum);
    if (use === Use.SumRounded && Column.isOrdinary<D>(care))
      return Simd.madd(Bf16.roundOrdinary(f32x4.mul(decoded, scale)), x, sum);
    const elements = decoder.hasGain() ? Simd.madd(decoded, gain, f32x4.splat(0)) : decoded;
    const weights = decoder.bits() <= 8 ? f32x4.mul(elements, scale) : elements;
    if (use === Use.SumRounded) return Simd.madd(Bf16.round(Simd.canonical(weights)), x, sum);
    v128.store(at, weights);
    return sum;
  }

  @inline static isOrdinary<D extends Decoder>(care: Care): bool {
    return changetype<D>(0).needsCare() ? care !== Care.Full : changetype<D>(0).bits() <= 8;
  }

  /** The scales for `put`. Ordinary ones take in the gain. */
  @inline static scales<D extends Decoder>(use: Use, care: Care, at: usize, gain: v128): v128 {
    if (changetype<D>(0).bits() > 8) return gain;
    return use === Use.SumRounded && Column.isOrdinary<D>(care) ? f32x4.mul(v128.load(at), gain) : v128.load(at);
  }

  /** Adds a group's sums to four totals. */
  @inline static flush<D extends Decoder>(use: Use, strip: Strip, totals: usize, scales: usize, sums: v128): void {
    if (use === Use.Sum) sums = f32x4.mul(sums, v128.load32_splat(changetype<usize>(strip), offsetof<Strip>("xScale")));
    const isScaled = use === Use.Sum && changetype<D>(0).bits() <= 8;
    v128.store(
      totals,
      isScaled ? Simd.madd(sums, v128.load(scales), v128.load(totals)) : f32x4.add(sums, v128.load(totals)),
    );
  }
}

/** `at` is the buffer, or the row's operands. Names with an A are for the first four slots, and with a B for the rest. */
function decodeStrip<D extends Decoder, U, C>(strip: Strip, at: usize, sums: usize): void {
  const decoder = changetype<D>(0);
  const use = changetype<U>(0).use();
  const care = changetype<C>(0).care();
  const bits = decoder.bits();
  const zero = f32x4.splat(0);
  const lookUps = strip.codec.lookUps;
  const toDoublings = strip.toDoublings;
  const nibbles = Packing.nibbleMask();
  const first = v128.load(lookUps, 16);
  const second = v128.load(lookUps, 32);
  const mask = decoder.columnMask(care);
  const gain = f32x4.splat(care === Care.Quick ? strip.codec.quickGain : strip.codec.gain);
  const isMixed = Column.isMixed<D>(use, care);
  const splits = Column.zips<D>(care) && !isMixed;
  const groupBytes = strip.group * bits;
  const end = strip.end;
  let w = strip.begin;

  for (let scales = strip.scales; w !== end; scales += SCALES_BYTES) {
    const scaleA = Column.scales<D>(use, care, scales, gain);
    const scaleB = Column.scales<D>(use, care, scales + 16, gain);
    let a0 = zero;
    let b0 = zero;
    let a1 = zero;
    let b1 = zero;
    const groupEnd = w + min<usize>(groupBytes, end - w);
    do {
      let evenA = zero;
      let evenB = zero;
      let oddA = zero;
      let oddB = zero;
      if (isDefined(decoder.pair)) {
        const codesA = Column.split(splits, Packing.anyQuad(bits, nibbles, w, 0));
        const keyA = decoder.key(care, codesA, nibbles, w, 0);
        const lowA = decoder.low(care, codesA, keyA, nibbles, first, second, lookUps, w + toDoublings);
        const highA = decoder.high(care, codesA, keyA, second, lookUps);
        evenA = decoder.pair(care, lowA, highA, 0);
        oddA = decoder.pair(care, lowA, highA, 1);
        const codesB = Column.split(splits, Packing.anyQuad(bits, nibbles, w, 1));
        const keyB = decoder.key(care, codesB, nibbles, w, 1);
        const lowB = decoder.low(care, codesB, keyB, nibbles, first, second, lookUps, w + toDoublings + 8);
        const highB = decoder.high(care, codesB, keyB, second, lookUps);
        evenB = decoder.pair(care, lowB, highB, 0);
        oddB = decoder.pair(care, lowB, highB, 1);
      }
      let x = Column.operands(isMixed, at, 0);
      a0 = Column.step<D>(use, care, 0, w, evenA, oddA, mask, gain, scaleA, at, x, a0);
      b0 = Column.step<D>(use, care, 0, w + 16, evenB, oddB, mask, gain, scaleB, at + 16, x, b0);
      x = Column.operands(isMixed, at, 1);
      a1 = Column.step<D>(use, care, 1, w, evenA, oddA, mask, gain, scaleA, at, x, a1);
      b1 = Column.step<D>(use, care, 1, w + 16, evenB, oddB, mask, gain, scaleB, at + 16, x, b1);
      x = Column.operands(isMixed, at, 2);
      a0 = Column.step<D>(use, care, 2, w, evenA, oddA, mask, gain, scaleA, at, x, a0);
      b0 = Column.step<D>(use, care, 2, w + 16, evenB, oddB, mask, gain, scaleB, at + 16, x, b0);
      x = Column.operands(isMixed, at, 3);
      a1 = Column.step<D>(use, care, 3, w, evenA, oddA, mask, gain, scaleA, at, x, a1);
      b1 = Column.step<D>(use, care, 3, w + 16, evenB, oddB, mask, gain, scaleB, at + 16, x, b1);

      w += Layout.quadBytes(bits);
      at += <u32>(use === Use.Expand ? 4 * COLUMN_BYTES : 16);
    } while (w !== groupEnd);

    if (use === Use.Expand) continue;
    Column.flush<D>(use, strip, sums, scales, Column.total(isMixed, a0, a1));
    Column.flush<D>(use, strip, sums + 16, scales + 16, Column.total(isMixed, b0, b1));
  }
}

/**
 * For types of over 8 bits, which have no scales and wait on memory. That serves two streams faster than one, so sums
 * `a` and `b` are the strip's, and `c` and `d` its partner's.
 */
function sumTwoStrips<D extends Decoder, U, C>(strip: Strip, at: usize, sums: usize, otherSums: usize): void {
  const use = changetype<U>(0).use();
  const care = changetype<C>(0).care();
  const mask = changetype<D>(0).columnMask(care);
  const gain = f32x4.splat(care === Care.Quick ? strip.codec.quickGain : strip.codec.gain);
  const end = strip.end;
  let w = strip.begin;
  let otherW = strip.partner.begin;
  let x = f32x4.splat(0);
  let a0 = x;
  let b0 = x;
  let c0 = x;
  let d0 = x;
  let a1 = x;
  let b1 = x;
  let c1 = x;
  let d1 = x;
  do {
    x = Column.operands(false, at, 0);
    a0 = Column.wide<D>(use, care, 0, w, mask, gain, x, a0);
    b0 = Column.wide<D>(use, care, 0, w + 16, mask, gain, x, b0);
    c0 = Column.wide<D>(use, care, 0, otherW, mask, gain, x, c0);
    d0 = Column.wide<D>(use, care, 0, otherW + 16, mask, gain, x, d0);
    // Never taken. These branches keep older V8 from hoisting all the loads and running out of registers.
    if (at === 1) break;
    x = Column.operands(false, at, 1);
    a1 = Column.wide<D>(use, care, 1, w, mask, gain, x, a1);
    b1 = Column.wide<D>(use, care, 1, w + 16, mask, gain, x, b1);
    c1 = Column.wide<D>(use, care, 1, otherW, mask, gain, x, c1);
    d1 = Column.wide<D>(use, care, 1, otherW + 16, mask, gain, x, d1);
    if (at === 2) break;
    x = Column.operands(false, at, 2);
    a0 = Column.wide<D>(use, care, 2, w, mask, gain, x, a0);
    b0 = Column.wide<D>(use, care, 2, w + 16, mask, gain, x, b0);
    c0 = Column.wide<D>(use, care, 2, otherW, mask, gain, x, c0);
    d0 = Column.wide<D>(use, care, 2, otherW + 16, mask, gain, x, d0);
    if (at === 3) break;
    x = Column.operands(false, at, 3);
    a1 = Column.wide<D>(use, care, 3, w, mask, gain, x, a1);
    b1 = Column.wide<D>(use, care, 3, w + 16, mask, gain, x, b1);
    c1 = Column.wide<D>(use, care, 3, otherW, mask, gain, x, c1);
    d1 = Column.wide<D>(use, care, 3, otherW + 16, mask, gain, x, d1);
    w += Layout.quadBytes(changetype<D>(0).bits());
    otherW += Layout.quadBytes(changetype<D>(0).bits());
    at += 16;
  } while (w !== end);
  Column.flush<D>(use, strip, sums, 0, f32x4.add(a0, a1));
  Column.flush<D>(use, strip, sums + 16, 0, f32x4.add(b0, b1));
  Column.flush<D>(use, strip, otherSums, 0, f32x4.add(c0, c1));
  Column.flush<D>(use, strip, otherSums + 16, 0, f32x4.add(d0, d1));
}

// Each use and level of care is compiled into a function of its own. These pass them as types.
class Expand {
  @inline use(): Use {
    return Use.Expand;
  }
}
class Sum {
  @inline use(): Use {
    return Use.Sum;
  }
}
class SumRounded {
  @inline use(): Use {
    return Use.SumRounded;
  }
}
class Quick {
  @inline care(): Care {
    return Care.Quick;
  }
}
class Normalized {
  @inline care(): Care {
    return Care.Normalized;
  }
}
class Full {
  @inline care(): Care {
    return Care.Full;
  }
}

class Kernel<U> {
  run<D extends Decoder>(strip: Strip, at: usize, sums: usize, toOtherSums: u32): void {
    if (changetype<D>(0).needsCare() && strip.care === Care.Quick) this.runWith<D, Quick>(strip, at, sums, toOtherSums);
    else if (changetype<D>(0).needsCare() && strip.care === Care.Normalized)
      this.runWith<D, Normalized>(strip, at, sums, toOtherSums);
    else this.runWith<D, Full>(strip, at, sums, toOtherSums);
  }

  @inline runWith<D extends Decoder, C>(strip: Strip, at: usize, sums: usize, toOtherSums: u32): void {
    if (changetype<D>(0).bits() > 8 && changetype<U>(0).use() !== Use.Expand)
      sumTwoStrips<D, U, C>(strip, at, sums, sums + toOtherSums);
    else decodeStrip<D, U, C>(strip, at, sums);
  }
}

/**
 * Adds the strip times one row of binary32 operands to eight sums, times its `xScale`. A type of over 8 bits does the
 * same with the strip's partner, which must be as long, and the sums `toOtherSums` on.
 */
export function sumFloats(strip: Strip, x: usize, sums: usize, toOtherSums: u32): void {
  withDecoder<Kernel<Sum>>(strip, x, sums, toOtherSums);
}

/** The same with the weights rounded to BF16, and no `xScale`. */
export function sumRoundedFloats(strip: Strip, x: usize, sums: usize, toOtherSums: u32): void {
  withDecoder<Kernel<SumRounded>>(strip, x, sums, toOtherSums);
}

/** Writes the strip's columns in order. */
export function expandFloats(strip: Strip, to: usize): void {
  if (strip.group >= 8) {
    withDecoder<Kernel<Expand>>(strip, to, 0, 0);
    return;
  }
  // Scales change within an octet. The elements are expanded as one group under scales of 1, and scaled afterwards.
  const group = strip.group;
  const scales = strip.scales;
  const firstA = v128.load(scales);
  const firstB = v128.load(scales, 16);
  v128.store(scales, f32x4.splat(1));
  v128.store(scales, f32x4.splat(1), 16);
  strip.group = strip.blocks * BLOCK;
  withDecoder<Kernel<Expand>>(strip, to, 0, 0);
  strip.group = group;
  v128.store(scales, firstA);
  v128.store(scales, firstB, 16);
  for (let column: u32 = 0; column < strip.columns; column++, to += COLUMN_BYTES) {
    const at = scales + (column >> ctz(group)) * SCALES_BYTES;
    v128.store(to, f32x4.mul(v128.load(to), v128.load(at)));
    v128.store(to, f32x4.mul(v128.load(to, 16), v128.load(at, 16)), 16);
  }
}
