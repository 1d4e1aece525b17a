// Decoding a strip to binary32: into a buffer for several-rows.ts, or straight into the sums for one row.

import { BLOCK, Care, Coder, PANEL } from "../abi";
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
  /** Scales each weight and rounds it to BF16 first. */
  SumRounded,
}

class Quad {
  /** Types of over 8 bits have no scales. */
  @inline static weight<D extends Decoder>(use: Use, decoded: v128, gain: v128, scale: v128): v128 {
    if (use === Use.Sum) return decoded;
    const isScaled = changetype<D>(0).bits() <= 8;
    const element = isScaled || changetype<D>(0).needsCare() ? f32x4.mul(decoded, gain) : decoded;
    if (use === Use.Expand) return isScaled ? f32x4.mul(element, scale) : element;
    return Bf16.round(isScaled ? f32x4.mul(element, scale) : Simd.canonical(element));
  }

  /** Stores column `column` of an expanded quad, or adds its products to `sum`. */
  @inline static put(use: Use, weights: v128, to: usize, column: u32, x: v128, sum: v128): v128 {
    if (use !== Use.Expand) return Simd.madd(weights, x, sum);
    v128.store(to + column * COLUMN_BYTES, weights);
    return sum;
  }

  /** One quad of one `half` of an octet's slots. */
  @inline static run<D extends Decoder>(
    use: Use,
    care: Care,
    half: i32,
    quad: i32,
    octet: usize,
    toDoublings: usize,
    lookUps: usize,
    packingMask: v128,
    first: v128,
    second: v128,
    columnMask: v128,
    gain: v128,
    scale: v128,
    to: usize,
    x0: v128,
    x1: v128,
    x2: v128,
    x3: v128,
    sum: v128,
  ): v128 {
    const decoder = changetype<D>(0);
    const words = octet + (half * 16 + quad * (decoder.bits() / 8) * WORD_BYTES);
    let a = sum;
    let b = sum;
    let c = sum;
    let d = sum;
    if (changetype<D>(0).bits() === 32) {
      a = v128.load(words);
      b = v128.load(words, WORD_BYTES);
      c = v128.load(words, 2 * WORD_BYTES);
      d = v128.load(words, 3 * WORD_BYTES);
    } else if (!isDefined(decoder.low)) {
      const early = v128.load(words);
      const late = v128.load(words, WORD_BYTES);
      a = decoder.column(care, early, 0, columnMask);
      b = decoder.column(care, early, 1, columnMask);
      c = decoder.column(care, late, 0, columnMask);
      d = decoder.column(care, late, 1, columnMask);
    } else {
      const word = v128.load(octet + half * 16);
      const codes = decoder.arrange(care, Packing.quad(decoder.bits(), packingMask, word, octet, half, quad));
      const key = decoder.key(care, codes);
      const low = decoder.low(care, codes, key, first, second, lookUps, octet + toDoublings + (half * 8 + quad * 4));
      const high = decoder.high(care, codes, key, second, lookUps);
      const even = decoder.pair(care, low, high, 0);
      const odd = decoder.pair(care, low, high, 1);
      a = decoder.column(care, even, 0, columnMask);
      b = decoder.column(care, odd, 0, columnMask);
      c = decoder.column(care, even, 1, columnMask);
      d = decoder.column(care, odd, 1, columnMask);
    }
    const at = to + (half * 16 + quad * 4 * COLUMN_BYTES);
    sum = Quad.put(use, Quad.weight<D>(use, a, gain, scale), at, 0, x0, sum);
    sum = Quad.put(use, Quad.weight<D>(use, b, gain, scale), at, 1, x1, sum);
    sum = Quad.put(use, Quad.weight<D>(use, c, gain, scale), at, 2, x2, sum);
    return Quad.put(use, Quad.weight<D>(use, d, gain, scale), at, 3, x3, sum);
  }
}

/** `at` is the buffer, or the row's operands. Each half of the panel has a sum for each quad of an octet. */
function decodeStrip<D extends Decoder, U, C>(strip: Strip, at: usize, sums: usize): void {
  const use = changetype<U>(0).use();
  const care = changetype<C>(0).care();
  const bits = changetype<D>(0).bits();
  const zero = f32x4.splat(0);
  const lookUps = strip.codec.lookUps;
  const toDoublings = strip.toDoublings;
  const mask = Packing.mask(bits);
  const first = v128.load(lookUps);
  const second = v128.load(lookUps, 16);
  const columnMask = changetype<D>(0).columnMask(care);
  const gain = f32x4.splat(care === Care.Quick ? strip.codec.quickGain : strip.codec.gain);
  const groupBytes = strip.group * bits;
  const end = strip.end;
  let w = strip.begin;
  for (let scales = strip.scales; w !== end; scales += SCALES_BYTES) {
    const scaleA = use === Use.SumRounded ? Simd.canonical(v128.load(scales)) : v128.load(scales);
    const scaleB = use === Use.SumRounded ? Simd.canonical(v128.load(scales, 16)) : v128.load(scales, 16);
    let a0 = zero;
    let a1 = zero;
    let b0 = zero;
    let b1 = zero;
    const groupEnd = w + min<usize>(groupBytes, end - w);
    do {
      let x0 = use === Use.Expand ? zero : v128.load32_splat(at);
      let x1 = use === Use.Expand ? zero : v128.load32_splat(at, 4);
      let x2 = use === Use.Expand ? zero : v128.load32_splat(at, 8);
      let x3 = use === Use.Expand ? zero : v128.load32_splat(at, 12);
      a0 = Quad.run<D>(
        use,
        care,
        0,
        0,
        w,
        toDoublings,
        lookUps,
        mask,
        first,
        second,
        columnMask,
        gain,
        scaleA,
        at,
        x0,
        x1,
        x2,
        x3,
        a0,
      );
      b0 = Quad.run<D>(
        use,
        care,
        1,
        0,
        w,
        toDoublings,
        lookUps,
        mask,
        first,
        second,
        columnMask,
        gain,
        scaleB,
        at,
        x0,
        x1,
        x2,
        x3,
        b0,
      );
      x0 = use === Use.Expand ? zero : v128.load32_splat(at, 16);
      x1 = use === Use.Expand ? zero : v128.load32_splat(at, 20);
      x2 = use === Use.Expand ? zero : v128.load32_splat(at, 24);
      x3 = use === Use.Expand ? zero : v128.load32_splat(at, 28);
      a1 = Quad.run<D>(
        use,
        care,
        0,
        1,
        w,
        toDoublings,
        lookUps,
        mask,
        first,
        second,
        columnMask,
        gain,
        scaleA,
        at,
        x0,
        x1,
        x2,
        x3,
        a1,
      );
      b1 = Quad.run<D>(
        use,
        care,
        1,
        1,
        w,
        toDoublings,
        lookUps,
        mask,
        first,
        second,
        columnMask,
        gain,
        scaleB,
        at,
        x0,
        x1,
        x2,
        x3,
        b1,
      );
      at += use === Use.Expand ? 8 * COLUMN_BYTES : 32;
      w += Layout.octetBytes(bits);
    } while (w !== groupEnd);

    if (use === Use.Expand) continue;
    let a = f32x4.add(a0, a1);
    let b = f32x4.add(b0, b1);
    if (use === Use.Sum) {
      const xScale = v128.load32_splat(changetype<usize>(strip), offsetof<Strip>("xScale"));
      a = f32x4.mul(a, xScale);
      b = f32x4.mul(b, xScale);
    }
    const isScaled = use === Use.Sum && bits <= 8;
    v128.store(sums, isScaled ? Simd.madd(a, v128.load(scales), v128.load(sums)) : f32x4.add(a, v128.load(sums)));
    v128.store(
      sums,
      isScaled ? Simd.madd(b, v128.load(scales, 16), v128.load(sums, 16)) : f32x4.add(b, v128.load(sums, 16)),
      16,
    );
  }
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
  run<D extends Decoder>(strip: Strip, at: usize, sums: usize, _rows: u32): void {
    if (changetype<D>(0).needsCare() && strip.care === Care.Quick) decodeStrip<D, U, Quick>(strip, at, sums);
    else if (changetype<D>(0).needsCare() && strip.care === Care.Normalized)
      decodeStrip<D, U, Normalized>(strip, at, sums);
    else decodeStrip<D, U, Full>(strip, at, sums);
  }
}

/** Whether any of the strip's weights may not be a BF16 value. */
export function needsRounding(strip: Strip): bool {
  const codec = strip.codec;
  if (codec.bits > 8) return codec.coder !== Coder.bf16;
  const mantissa = i32x4.splat(0x7fffff >> codec.spareBits);
  const smallest = f32x4.splat(codec.smallestExactScale);
  let inexact = i32x4.splat(0);
  for (let at = strip.scales, end = at + strip.groups * SCALES_BYTES; at !== end; at += 16) {
    const scales = Simd.magnitude(v128.load(at));
    inexact = v128.or(inexact, v128.or(v128.and(scales, mantissa), i32x4.lt_s(scales, smallest)));
  }
  return v128.any_true(inexact);
}

/** Adds the strip times one row of binary32 operands to eight sums, times its `xScale`. */
export function sumFloats(strip: Strip, x: usize, sums: usize): void {
  withDecoder<Kernel<Sum>>(strip, x, sums, 1);
}

/** The same with the weights rounded to BF16, and no `xScale`. */
export function sumRoundedFloats(strip: Strip, x: usize, sums: usize): void {
  withDecoder<Kernel<SumRounded>>(strip, x, sums, 1);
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
  for (let column: u32 = 0; column < strip.blocks * BLOCK; column++, to += COLUMN_BYTES) {
    const at = scales + (column >> ctz(group)) * SCALES_BYTES;
    v128.store(to, f32x4.mul(v128.load(to), v128.load(at)));
    v128.store(to, f32x4.mul(v128.load(to, 16), v128.load(at, 16)), 16);
  }
}
