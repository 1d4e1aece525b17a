// The kernel for many rows: an expanded panel times up to four operand rows, in eight registers. It knows no format.

import { BLOCK } from "../abi";
import { Multiplier, Ones, Sums } from "./multipliers";
import { INTERLEAVED } from "./operands";

/** One word of four interleaved operand rows. */
const X_STEP: u32 = 4 * INTERLEAVED;
const WEIGHT_STEP: u32 = 32;

class Panel {
  /** The inner loop is left rolled: unrolled, some engines hoist its loads and run out of registers. */
  @inline static run<M extends Multiplier>(rows: i32, group: u32, groups: u32, w: usize, x: usize, sums: usize): void {
    const multiplier = changetype<M>(0);
    const isFloats = multiplier.columns() === 1;
    const groupBytes = (group / multiplier.columns()) * X_STEP;
    const ones = Ones.load();
    const zero = i32x4.splat(0);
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
      const end = x + groupBytes;
      do {
        const a = v128.load(w);
        const b = v128.load(w, 16);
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
        w += WEIGHT_STEP;
        x += X_STEP;
      } while (x !== end);

      const scalesA = isFloats ? zero : v128.load(w);
      const scalesB = isFloats ? zero : v128.load(w, 16);
      Sums.add<M>(sums, a0, b0, ones, isFloats ? zero : v128.load32_splat(x), scalesA, scalesB);
      if (rows > 1) Sums.add<M>(sums + 32, a1, b1, ones, isFloats ? zero : v128.load32_splat(x, 4), scalesA, scalesB);
      if (rows > 2) Sums.add<M>(sums + 64, a2, b2, ones, isFloats ? zero : v128.load32_splat(x, 8), scalesA, scalesB);
      if (rows > 3) Sums.add<M>(sums + 96, a3, b3, ones, isFloats ? zero : v128.load32_splat(x, 12), scalesA, scalesB);
      if (!isFloats) {
        w += WEIGHT_STEP;
        x += X_STEP;
      }
    } while (--groups !== 0);
  }
}

function fourRows<M extends Multiplier>(group: u32, groups: u32, w: usize, x: usize, sums: usize): void {
  Panel.run<M>(4, group, groups, w, x, sums);
}

function fewerRows<M extends Multiplier>(rows: u32, group: u32, groups: u32, w: usize, x: usize, sums: usize): void {
  if (rows === 3) Panel.run<M>(3, group, groups, w, x, sums);
  else if (rows === 2) Panel.run<M>(2, group, groups, w, x, sums);
  else Panel.run<M>(1, group, groups, w, x, sums);
}

/** Adds `blocks` expanded blocks times `rows` operand rows to eight sums for each row. */
export function multiplyPanel<M extends Multiplier>(
  rows: u32,
  group: u32,
  blocks: u32,
  w: usize,
  x: usize,
  rowBytes: u32,
  sums: usize,
): void {
  const groups = (blocks * BLOCK) / group;
  for (; rows >= INTERLEAVED; rows -= INTERLEAVED, x += INTERLEAVED * rowBytes, sums += INTERLEAVED * 32) {
    fourRows<M>(group, groups, w, x, sums);
  }
  if (rows > 0) fewerRows<M>(rows, group, groups, w, x, sums);
}
