// A strip times up to four interleaved operand rows, with the sums in eight registers. The weights are read from an
// expanded buffer, whatever their type, or as integers may be decoded on the way, and kept in that buffer for more rows.

import { BLOCK } from "../abi";
import { LOW_BYTES } from "../constants";
import { IntegerDecoder } from "../decoders/decoder";
import { withIntegerDecoder } from "../decoders/dispatch";
import { E2m1Decoder as AnyDecoder } from "../decoders/integers";
import { Packing } from "../elements/packing";
import { Layout } from "../layout";
import { Four, More, One, Three, Two } from "../row-counts";
import { Simd } from "../simd";
import { Integers } from "./integers";
import { Multiplier, Ones, Sums } from "./multipliers";
import { INTERLEAVED } from "./operands";
import { SCALES_BYTES, Strip } from "./strip";
import { Staged, StripScales, withScales } from "./strip-scales";

/** One word of four interleaved operand rows. */
const X_STEP: u32 = 4 * INTERLEAVED;

class Rows {
  @inline static twoSteps<M extends Multiplier>(x: usize, quad: u32, row: u32, even: v128, odd: v128, sum: v128): v128 {
    const at = x + (quad * 2 * X_STEP + row * 4);
    return changetype<M>(0).step(
      v128.load32_splat(at + X_STEP),
      odd,
      changetype<M>(0).step(v128.load32_splat(at), even, sum),
    );
  }

  @inline static keep(keeps: bool, at: usize, first: v128, toSecond: u32, second: v128): void {
    if (!keeps) return;
    v128.store(at, first);
    v128.store(at + toSecond, second);
  }

  /**
   * If `decodes`, `w` is the strip's first octet. If not, it is the buffer, and D is unused. If `keeps`, the weights are
   * left as `expandIntegers` leaves them, in the strip's partner, and the scales are left staged.
   */
  @inline static run<D extends IntegerDecoder, M extends Multiplier, S>(
    decodes: bool,
    keeps: bool,
    rows: i32,
    strip: Strip,
    groups: u32,
    scales: usize,
    w: usize,
    x: usize,
    sums: usize,
  ): void {
    const multiplier = changetype<M>(0);
    const bits = changetype<D>(0).bits();
    const isFloats = multiplier.columns() === 1;
    const groupBytes = ((isFloats ? <u32>BLOCK : strip.group) / multiplier.columns()) * X_STEP;
    const zero = i32x4.splat(0);
    const lookUps = strip.codec.lookUps;
    const extra = decodes ? v128.load(lookUps, 64) : zero;
    const toDoublings = strip.toDoublings;
    const table = decodes ? v128.load(lookUps) : zero;
    const nibbles = decodes ? Packing.nibbleMask() : zero;
    const lowBytes = v128.load32_splat(LOW_BYTES);
    const heldOnes = decodes || isFloats ? zero : Ones.load();
    let kept = changetype<usize>(strip.partner);
    let keptScales = strip.scales;
    const last = isFloats ? x + strip.columns * X_STEP : 0;
    do {
      let a0 = isFloats ? zero : v128.load32_splat(x);
      let a1 = isFloats || rows < 2 ? zero : v128.load32_splat(x, 4);
      let a2 = isFloats || rows < 3 ? zero : v128.load32_splat(x, 8);
      let a3 = isFloats || rows < 4 ? zero : v128.load32_splat(x, 12);
      let b0 = a0;
      let b1 = a1;
      let b2 = a2;
      let b3 = a3;
      if (!isFloats) x += X_STEP;
      const end = isFloats ? min(x + groupBytes, last) : x + groupBytes;
      do {
        if (decodes && multiplier.columns() === 2) {
          let bytes = zero;
          let even = zero;
          let odd = zero;
          bytes = Integers.bytes<D>(0, 0, Packing.word(bits, w, 0), w, toDoublings, extra, nibbles, table);
          even = Simd.widenBytes(bytes, lowBytes, 0);
          odd = Simd.widenBytes(bytes, lowBytes, 1);
          Rows.keep(keeps, kept, even, 32, odd);
          a0 = Rows.twoSteps<M>(x, 0, 0, even, odd, a0);
          if (rows > 1) a1 = Rows.twoSteps<M>(x, 0, 1, even, odd, a1);
          if (rows > 2) a2 = Rows.twoSteps<M>(x, 0, 2, even, odd, a2);
          if (rows > 3) a3 = Rows.twoSteps<M>(x, 0, 3, even, odd, a3);
          // Never taken, as below. Each has its own condition, or V8 would drop it.
          if (x === 1) break;
          bytes = Integers.bytes<D>(1, 0, Packing.word(bits, w, 1), w, toDoublings, extra, nibbles, table);
          even = Simd.widenBytes(bytes, lowBytes, 0);
          odd = Simd.widenBytes(bytes, lowBytes, 1);
          Rows.keep(keeps, kept + 16, even, 32, odd);
          b0 = Rows.twoSteps<M>(x, 0, 0, even, odd, b0);
          if (rows > 1) b1 = Rows.twoSteps<M>(x, 0, 1, even, odd, b1);
          if (rows > 2) b2 = Rows.twoSteps<M>(x, 0, 2, even, odd, b2);
          if (rows > 3) b3 = Rows.twoSteps<M>(x, 0, 3, even, odd, b3);
          if (x === 2) break;
          bytes = Integers.bytes<D>(0, 1, Packing.word(bits, w, 0), w, toDoublings, extra, nibbles, table);
          even = Simd.widenBytes(bytes, lowBytes, 0);
          odd = Simd.widenBytes(bytes, lowBytes, 1);
          Rows.keep(keeps, kept + 64, even, 32, odd);
          a0 = Rows.twoSteps<M>(x, 1, 0, even, odd, a0);
          if (rows > 1) a1 = Rows.twoSteps<M>(x, 1, 1, even, odd, a1);
          if (rows > 2) a2 = Rows.twoSteps<M>(x, 1, 2, even, odd, a2);
          if (rows > 3) a3 = Rows.twoSteps<M>(x, 1, 3, even, odd, a3);
          if (x === 3) break;
          bytes = Integers.bytes<D>(1, 1, Packing.word(bits, w, 1), w, toDoublings, extra, nibbles, table);
          even = Simd.widenBytes(bytes, lowBytes, 0);
          odd = Simd.widenBytes(bytes, lowBytes, 1);
          Rows.keep(keeps, kept + 80, even, 32, odd);
          b0 = Rows.twoSteps<M>(x, 1, 0, even, odd, b0);
          if (rows > 1) b1 = Rows.twoSteps<M>(x, 1, 1, even, odd, b1);
          if (rows > 2) b2 = Rows.twoSteps<M>(x, 1, 2, even, odd, b2);
          if (rows > 3) b3 = Rows.twoSteps<M>(x, 1, 3, even, odd, b3);
          x += 4 * X_STEP;
          kept += 128;
          w += Layout.octetBytes(bits);
          continue;
        }
        let a = decodes
          ? Integers.bytes<D>(0, 0, Packing.word(bits, w, 0), w, toDoublings, extra, nibbles, table)
          : v128.load(w);
        let b = decodes
          ? Integers.bytes<D>(1, 0, Packing.word(bits, w, 1), w, toDoublings, extra, nibbles, table)
          : v128.load(w, 16);
        Rows.keep(keeps, kept, a, 16, b);
        let step = v128.load32_splat(x);
        a0 = multiplier.step(step, a, a0);
        b0 = multiplier.step(step, b, b0);
        if (rows > 1) {
          step = v128.load32_splat(x, 4);
          a1 = multiplier.step(step, a, a1);
          b1 = multiplier.step(step, b, b1);
        }
        if (rows > 2) {
          step = v128.load32_splat(x, 8);
          a2 = multiplier.step(step, a, a2);
          b2 = multiplier.step(step, b, b2);
        }
        if (rows > 3) {
          step = v128.load32_splat(x, 12);
          a3 = multiplier.step(step, a, a3);
          b3 = multiplier.step(step, b, b3);
        }
        x += X_STEP;

        // Never taken. The branch keeps older V8 from hoisting both steps' loads and running out of registers.
        if (x === end) break;
        a = decodes
          ? Integers.bytes<D>(0, 1, Packing.word(bits, w, 0), w, toDoublings, extra, nibbles, table)
          : v128.load(w, 32);
        b = decodes
          ? Integers.bytes<D>(1, 1, Packing.word(bits, w, 1), w, toDoublings, extra, nibbles, table)
          : v128.load(w, 48);
        Rows.keep(keeps, kept + 32, a, 16, b);
        step = v128.load32_splat(x);
        a0 = multiplier.step(step, a, a0);
        b0 = multiplier.step(step, b, b0);
        if (rows > 1) {
          step = v128.load32_splat(x, 4);
          a1 = multiplier.step(step, a, a1);
          b1 = multiplier.step(step, b, b1);
        }
        if (rows > 2) {
          step = v128.load32_splat(x, 8);
          a2 = multiplier.step(step, a, a2);
          b2 = multiplier.step(step, b, b2);
        }
        if (rows > 3) {
          step = v128.load32_splat(x, 12);
          a3 = multiplier.step(step, a, a3);
          b3 = multiplier.step(step, b, b3);
        }
        x += X_STEP;
        kept += 64;
        w += <u32>(decodes ? Layout.octetBytes(bits) : 64);
      } while (x !== end);

      const ones = decodes ? Ones.load() : heldOnes;
      const loaded = isFloats ? zero : StripScales.load<S>(scales);
      const scalesA = isFloats ? zero : StripScales.half<S>(strip, scales, 0, loaded);
      const scalesB = isFloats ? zero : StripScales.half<S>(strip, scales, 1, loaded);
      scales += StripScales.groupBytes<S>();
      Rows.keep(keeps, keptScales, scalesA, 16, scalesB);
      keptScales += SCALES_BYTES;
      Sums.add<M>(sums, a0, b0, ones, isFloats ? zero : v128.load32_splat(x), scalesA, scalesB);
      if (rows > 1) Sums.add<M>(sums + 32, a1, b1, ones, isFloats ? zero : v128.load32_splat(x, 4), scalesA, scalesB);
      if (rows > 2) Sums.add<M>(sums + 64, a2, b2, ones, isFloats ? zero : v128.load32_splat(x, 8), scalesA, scalesB);
      if (rows > 3) Sums.add<M>(sums + 96, a3, b3, ones, isFloats ? zero : v128.load32_splat(x, 12), scalesA, scalesB);
      if (!isFloats) x += X_STEP;
    } while (--groups !== 0);
  }
}

function expandedRowsOf<M extends Multiplier, Count>(
  strip: Strip,
  groups: u32,
  scales: usize,
  w: usize,
  x: usize,
  sums: usize,
): void {
  Rows.run<AnyDecoder, M, Staged>(false, false, changetype<Count>(0).rows(), strip, groups, scales, w, x, sums);
}

function storedRowsOf<D extends IntegerDecoder, M extends Multiplier, S, Count>(
  strip: Strip,
  x: usize,
  sums: usize,
): void {
  Rows.run<D, M, S>(
    true,
    changetype<Count>(0).rows() > 4,
    changetype<Count>(0).rows(),
    strip,
    strip.groups,
    StripScales.first<S>(strip),
    strip.begin,
    x,
    sums,
  );
}

/**
 * Adds `groups` of a strip from `first` on, expanded at `w`, times the first `rows` of four operand rows to eight sums
 * for each. Floats have their scales in them, and their groups are blocks, of which the last may be trimmed.
 */
export function expandedRows<M extends Multiplier>(
  rows: u32,
  strip: Strip,
  first: u32,
  groups: u32,
  w: usize,
  x: usize,
  sums: usize,
): void {
  const scales = strip.scales + first * SCALES_BYTES;
  if (rows >= 4) expandedRowsOf<M, Four>(strip, groups, scales, w, x, sums);
  else if (rows === 3) expandedRowsOf<M, Three>(strip, groups, scales, w, x, sums);
  else if (rows === 2) expandedRowsOf<M, Two>(strip, groups, scales, w, x, sums);
  else expandedRowsOf<M, One>(strip, groups, scales, w, x, sums);
}

class Stored<M extends Multiplier> {
  run<D extends IntegerDecoder>(strip: Strip, x: usize, sums: usize, rows: u32): void {
    if (changetype<M>(0).columns() === 2 ? !isDefined(changetype<D>(0).factors) : changetype<D>(0).fitsSevenBits())
      withScales<Stored<M>, D>(strip, x, sums, rows);
  }

  runWith<D extends IntegerDecoder, S>(strip: Strip, x: usize, sums: usize, rows: u32): void {
    if (rows > 4) storedRowsOf<D, M, S, More>(strip, x, sums);
    else if (rows === 4) storedRowsOf<D, M, S, Four>(strip, x, sums);
    else if (rows === 3) storedRowsOf<D, M, S, Three>(strip, x, sums);
    else if (rows === 2) storedRowsOf<D, M, S, Two>(strip, x, sums);
    else storedRowsOf<D, M, S, One>(strip, x, sums);
  }
}

/** The same for rows of integers and a strip as it is stored. With over four `rows`, it is left expanded for the rest. */
export function storedRows<M extends Multiplier>(rows: u32, strip: Strip, x: usize, sums: usize): void {
  withIntegerDecoder<Stored<M>>(strip, x, sums, rows);
}
