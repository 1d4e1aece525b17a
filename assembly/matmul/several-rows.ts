// A panel times up to four interleaved operand rows, with the sums in eight registers. The weights are read from an
// expanded buffer, whatever their format, or for bytes may be decoded on the way.

import { BLOCK, Matrix, PANEL } from "../abi";
import { Decode, Format, Tables } from "../formats/format";
import { Mxfp4 as AnyFormat } from "../formats/mxfp4";
import { Layout, WORD_BYTES } from "../layout";
import { Multiplier, Ones, Sums } from "./multipliers";
import { INTERLEAVED } from "./operands";

/** One word of four interleaved operand rows. */
const X_STEP: u32 = 4 * INTERLEAVED;

class Rows {
  /** If `decodes`, `w` and `scales` point into `matrix`. If not, `w` is the buffer, and F and the others are unused. */
  @inline static run<F extends Format, M extends Multiplier>(
    decodes: bool,
    rows: i32,
    group: u32,
    groups: u32,
    matrix: Matrix,
    w: usize,
    scales: usize,
    x: usize,
    sums: usize,
  ): void {
    const format = changetype<F>(0);
    const multiplier = changetype<M>(0);
    const isFloats = multiplier.columns() === 1;
    const groupBytes = (group / multiplier.columns()) * X_STEP;
    const zero = i32x4.splat(0);
    const table = decodes ? Tables.integers(matrix.tables) : zero;
    const mask = decodes ? format.mask() : zero;
    const heldOnes = decodes || isFloats ? zero : Ones.load();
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
        let a = decodes ? Decode.integers<F>(table, mask, v128.load(w), 0) : v128.load(w);
        let b = decodes ? Decode.integers<F>(table, mask, v128.load(w, 16), 0) : v128.load(w, 16);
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
        a = decodes ? Decode.integers<F>(table, mask, v128.load(w), 1) : v128.load(w, 32);
        b = decodes ? Decode.integers<F>(table, mask, v128.load(w, 16), 1) : v128.load(w, 48);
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
        w += <u32>(decodes ? WORD_BYTES : 64);
      } while (x !== end);

      let scalesA = zero;
      let scalesB = zero;
      if (decodes) {
        const loaded = format.loadScales(scales);
        const tensorScale = v128.load32_splat(changetype<usize>(matrix), offsetof<Matrix>("tensorScale"));
        scalesA = format.scales(loaded, 0, tensorScale);
        scalesB = format.scales(loaded, 1, tensorScale);
        if (group === format.group() || (groups & 1) !== 0) scales += PANEL;
      } else if (!isFloats) {
        scalesA = v128.load(w);
        scalesB = v128.load(w, 16);
        w += 32;
      }
      const ones = decodes ? Ones.load() : heldOnes;
      Sums.add<M>(sums, a0, b0, ones, isFloats ? zero : v128.load32_splat(x), scalesA, scalesB);
      if (rows > 1) Sums.add<M>(sums + 32, a1, b1, ones, isFloats ? zero : v128.load32_splat(x, 4), scalesA, scalesB);
      if (rows > 2) Sums.add<M>(sums + 64, a2, b2, ones, isFloats ? zero : v128.load32_splat(x, 8), scalesA, scalesB);
      if (rows > 3) Sums.add<M>(sums + 96, a3, b3, ones, isFloats ? zero : v128.load32_splat(x, 12), scalesA, scalesB);
      if (!isFloats) x += X_STEP;
    } while (--groups !== 0);
  }
}

// Each row count is compiled into a function of its own, as engines allocate registers worse in long ones. These pass it as a type.
class One {
  @inline rows(): i32 {
    return 1;
  }
}
class Two {
  @inline rows(): i32 {
    return 2;
  }
}
class Three {
  @inline rows(): i32 {
    return 3;
  }
}
class Four {
  @inline rows(): i32 {
    return 4;
  }
}

function expandedRowsOf<M extends Multiplier, Count>(group: u32, groups: u32, w: usize, x: usize, sums: usize): void {
  Rows.run<AnyFormat, M>(false, changetype<Count>(0).rows(), group, groups, changetype<Matrix>(0), w, 0, x, sums);
}

function storedRowsOf<F extends Format, M extends Multiplier, Count>(
  group: u32,
  matrix: Matrix,
  tile: u32,
  x: usize,
  sums: usize,
): void {
  const groups = (matrix.blocks * BLOCK) >> ctz(group);
  const w = Layout.elements(matrix, tile);
  Rows.run<F, M>(true, changetype<Count>(0).rows(), group, groups, matrix, w, Layout.scales<F>(matrix, tile), x, sums);
}

/** Adds `blocks` expanded blocks times the first `rows` of four operand rows to eight sums for each. */
export function expandedRows<M extends Multiplier>(
  rows: u32,
  group: u32,
  blocks: u32,
  w: usize,
  x: usize,
  sums: usize,
): void {
  const groups = (blocks * BLOCK) >> ctz(group);
  if (rows >= 4) expandedRowsOf<M, Four>(group, groups, w, x, sums);
  else if (rows === 3) expandedRowsOf<M, Three>(group, groups, w, x, sums);
  else if (rows === 2) expandedRowsOf<M, Two>(group, groups, w, x, sums);
  else expandedRowsOf<M, One>(group, groups, w, x, sums);
}

/** The same for rows of bytes and a whole panel as it is stored, from its first tile. */
export function storedRows<F extends Format, M extends Multiplier>(
  rows: u32,
  group: u32,
  matrix: Matrix,
  tile: u32,
  x: usize,
  sums: usize,
): void {
  if (rows >= 4) storedRowsOf<F, M, Four>(group, matrix, tile, x, sums);
  else if (rows === 3) storedRowsOf<F, M, Three>(group, matrix, tile, x, sums);
  else if (rows === 2) storedRowsOf<F, M, Two>(group, matrix, tile, x, sums);
  else storedRowsOf<F, M, One>(group, matrix, tile, x, sums);
}
