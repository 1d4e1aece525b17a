// Staging the scales of a strip from a grid: binary32 multipliers, or HiF4's scales and doublings.

import { BLOCK, Matrix, PANEL } from "../abi";
import { Layout, WORD_BYTES } from "../layout";
import { cellsOfFourBlocks, Grid, gatherCells } from "../scales/grid";
import { Hif4, UNIT } from "../scales/hif4";
import { Simd } from "../simd";
import { ARRAY_BYTES, SCALES_BYTES, STRIP_BLOCKS, Strip } from "./strip";

/** Stores each slot's cell for every `step` columns of `blocks` tiles. A vector's step must be a block or less. */
export function gatherSlots(matrix: Matrix, tile: u32, blocks: u32, step: u32, to: usize): void {
  if (matrix.rows > 1) {
    const panel = tile / matrix.blocks;
    const first = (tile - panel * matrix.blocks) * BLOCK;
    const column = first & ~(step - 1);
    const count = (first + blocks * BLOCK - column + step - 1) >> ctz(step);
    // With one cell to a row, a panel's cells are already in order.
    if (
      matrix.cellsAcross === 1 &&
      matrix.cellRows === 1 &&
      matrix.firstRow + panel * PANEL + PANEL - 1 <= matrix.lastRow
    ) {
      const cells = Grid.row(matrix, panel * PANEL);
      for (const end = to + count * SCALES_BYTES; to !== end; to += SCALES_BYTES) {
        v128.store(to, v128.load(cells));
        v128.store(to, v128.load(cells, 16), 16);
      }
      return;
    }
    gatherCells(matrix, panel * PANEL, column, step, count, to);
    gatherCells(matrix, panel * PANEL + 4, column, step, count, to + 16);
    return;
  }
  // A vector's blocks fill the slots in order.
  for (let start = tile * PANEL * BLOCK; blocks > 0; blocks--, start += PANEL * BLOCK) {
    for (let column = start; column < start + BLOCK; column += step, to += SCALES_BYTES) {
      v128.store(to, cellsOfFourBlocks(matrix, column));
      v128.store(to, cellsOfFourBlocks(matrix, column + 4 * BLOCK), 16);
    }
  }
}

/** A quad's factor, by its octet's flag and those of the octet's second and first quads. */
const FIRST_QUAD_FACTORS = memory.data<u8>([1, 2, 1, 2, 2, 4, 2, 4], 16);
const SECOND_QUAD_FACTORS = memory.data<u8>([1, 1, 2, 2, 2, 2, 4, 4], 16);
const OCTET_FLAG = memory.data<u8>([4, 4, 4, 4]);
const QUAD_FLAGS = memory.data<u8>([3, 3, 3, 3]);
/** Where four cells have their octets' flags, twice each. */
const OCTET_FLAG_BYTES = memory.data<u8>([1, 1, 5, 5, 9, 9, 13, 13], 8);
/** The same for their quads' flags: in the first block of a unit, the second, and a vector's, which alternate. */
const QUAD_FLAG_BYTES = memory.data<u8>(
  [2, 2, 6, 6, 10, 10, 14, 14, 3, 3, 7, 7, 11, 11, 15, 15, 2, 2, 7, 7, 10, 10, 15, 15],
  8,
);
/** In those three cases, which slots' octets have the high nibble. */
const HIGH_NIBBLE_SLOTS = memory.data<i32>([0, -1, -65536]);

class Doublings {
  @inline static pick(first: v128, second: v128, pattern: v128): v128 {
    return i64x2.shuffle(Simd.lookUp(first, pattern), Simd.lookUp(second, pattern), 0, 2);
  }

  /** For the octet whose flag is bit 2 of `octets`, and whose quads' are the lowest of `quads`. */
  @inline static store(
    to: usize,
    octets: v128,
    quads: v128,
    octetFlag: v128,
    quadFlags: v128,
    first: v128,
    second: v128,
  ): void {
    const flags = v128.or(v128.and(octets, octetFlag), v128.and(quads, quadFlags));
    v128.store(to, Simd.lookUp(first, flags));
    v128.store(to + Layout.quadBytes(4), Simd.lookUp(second, flags));
  }
}

export function stageUnits(strip: Strip, matrix: Matrix, tile: u32): void {
  const isVector = matrix.rows === 1;
  const stride = (BLOCK / strip.group) * SCALES_BYTES;
  let part = isVector ? 2 : (tile % matrix.blocks) & 1;
  // The cells wait in the last quarter of the scales' array, which HiF4's scales never reach.
  let cells = strip.scales + ARRAY_BYTES - STRIP_BLOCKS * SCALES_BYTES;
  gatherSlots(matrix, tile, strip.blocks, isVector ? BLOCK : UNIT, cells);
  const octetFlag = v128.load32_splat(OCTET_FLAG);
  const quadFlags = v128.load32_splat(QUAD_FLAGS);
  const early = v128.load64_splat(FIRST_QUAD_FACTORS);
  const late = v128.load64_splat(SECOND_QUAD_FACTORS);
  // Reading the next panel's cells in order, a few for each tile, has them in cache by the time that they are gathered.
  const lastCell = Grid.row(matrix, matrix.rows) + (matrix.cellsAcross - 1) * 4;
  let ahead = Grid.row(matrix, (tile / matrix.blocks + 1) * PANEL) + (tile % matrix.blocks) * 16;
  let to = strip.begin + strip.toDoublings;
  for (let scales = strip.scales, left = strip.blocks; left > 0; left--, scales += stride, to += 4 * WORD_BYTES) {
    strip.touched = load<u32>(min(ahead, lastCell));
    ahead += 16;
    const first = v128.load(cells);
    const second = v128.load(cells, 16);
    v128.store(scales, Hif4.scales(first));
    v128.store(scales, Hif4.scales(second), 16);
    const nibbles = Doublings.pick(first, second, v128.load64_splat(OCTET_FLAG_BYTES));
    const octets = v128.bitselect(i16x8.shr_u(nibbles, 4), nibbles, v128.load32_splat(HIGH_NIBBLE_SLOTS + part * 4));
    const quads = Doublings.pick(first, second, v128.load64_splat(QUAD_FLAG_BYTES + part * 8));
    Doublings.store(to, i16x8.shl(octets, 2), quads, octetFlag, quadFlags, early, late);
    Doublings.store(to + WORD_BYTES, i16x8.shl(octets, 1), i16x8.shr_u(quads, 2), octetFlag, quadFlags, early, late);
    Doublings.store(to + 2 * WORD_BYTES, octets, i16x8.shr_u(quads, 4), octetFlag, quadFlags, early, late);
    Doublings.store(
      to + 3 * WORD_BYTES,
      i16x8.shr_u(octets, 1),
      i16x8.shr_u(quads, 6),
      octetFlag,
      quadFlags,
      early,
      late,
    );
    cells += select<u32>(SCALES_BYTES, 0, part !== 0);
    part ^= <u32>!isVector;
  }
}
