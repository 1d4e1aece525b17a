// Where a matrix's blocks lie.
//
// A tile holds eight blocks, one in each slot. Its elements are four words of eight columns; a word is two vectors, and
// each 32-bit lane belongs to one slot. Its scale codes, in an array of their own, are eight bytes for each group.
//
// Every eight rows form a panel, whose tile j holds block j of each row: a kernel gets four outputs from a vector and
// never sums across lanes. The blocks of any rows left over simply fill slots in order, so a vector wastes no space.

import { BLOCK, Matrix, PANEL } from "./abi";
import { Format } from "./formats/format";

/** One block's element codes. */
export const BLOCK_BYTES = 16;
export const WORD_BYTES = 32;
export const TILE_BYTES = 128;

export class Layout {
  /** Scale codes in a block. */
  @inline static groups<F extends Format>(): u32 {
    return BLOCK / changetype<F>(0).group();
  }

  @inline static elements(matrix: Matrix, tile: u32): usize {
    return matrix.elements + tile * TILE_BYTES;
  }

  @inline static scales<F extends Format>(matrix: Matrix, tile: u32): usize {
    return matrix.scales + tile * PANEL * Layout.groups<F>();
  }

  /** Moves `count` blocks, numbered row by row from `first`, between a matrix and arrays that hold them in order. */
  @inline static move<F extends Format>(
    intoMatrix: bool,
    matrix: Matrix,
    first: u32,
    count: u32,
    elements: usize,
    scales: usize,
  ): void {
    const groups = Layout.groups<F>();
    const blocks = matrix.blocks;
    const matrixElements = matrix.elements;
    const matrixScales = matrix.scales;
    for (const end = first + count; first < end; ) {
      const row = first / blocks;
      const inPanel = row < (matrix.rows & ~(PANEL - 1));
      const runEnd = inPanel ? min(end, (row + 1) * blocks) : end;
      const step: u32 = inPanel ? PANEL : 1;
      let slot = inPanel ? ((row / PANEL) * blocks + first - row * blocks) * PANEL + (row % PANEL) : first;
      for (; first < runEnd; first++, slot += step, elements += BLOCK_BYTES, scales += groups) {
        const lane = matrixElements + (slot / PANEL) * TILE_BYTES + (slot % PANEL) * 4;
        const scale = matrixScales + (slot / PANEL) * PANEL * groups + (slot % PANEL);
        if (intoMatrix) {
          store<u32>(lane, load<u32>(elements));
          store<u32>(lane, load<u32>(elements, 4), WORD_BYTES);
          store<u32>(lane, load<u32>(elements, 8), 2 * WORD_BYTES);
          store<u32>(lane, load<u32>(elements, 12), 3 * WORD_BYTES);
          store<u8>(scale, load<u8>(scales));
          if (groups > 1) store<u8>(scale, load<u8>(scales, 1), PANEL);
        } else {
          store<u32>(elements, load<u32>(lane));
          store<u32>(elements, load<u32>(lane, WORD_BYTES), 4);
          store<u32>(elements, load<u32>(lane, 2 * WORD_BYTES), 8);
          store<u32>(elements, load<u32>(lane, 3 * WORD_BYTES), 12);
          store<u8>(scales, load<u8>(scale));
          if (groups > 1) store<u8>(scales, load<u8>(scale, PANEL), 1);
        }
      }
    }
  }
}

export function scatter<F extends Format>(
  matrix: Matrix,
  first: u32,
  count: u32,
  elements: usize,
  scales: usize,
): void {
  Layout.move<F>(true, matrix, first, count, elements, scales);
}

export function gather<F extends Format>(matrix: Matrix, first: u32, count: u32, elements: usize, scales: usize): void {
  Layout.move<F>(false, matrix, first, count, elements, scales);
}
