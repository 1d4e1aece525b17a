// Where a matrix's blocks lie.
//
// A tile holds eight blocks, one in each slot. Its elements are as many words as they have bits. A word is two vectors,
// in which each 32-bit lane belongs to one slot. Kernels take them by quads of four columns, or octets of eight. Scale
// codes are in an array of their own, eight for each group of a tile.
//
// Every eight rows form a panel, whose tile j holds block j of each row: a kernel gets four outputs from a vector and
// never sums across lanes. The blocks of any rows left over simply fill slots in order, so a vector wastes no space.

import { BLOCK, Matrix, PANEL, Scaling } from "./abi";

export const WORD_BYTES = 32;

export class Layout {
  @inline static blockBytes(bits: u32): u32 {
    return (bits * BLOCK) / 8;
  }

  @inline static quadBytes(bits: u32): u32 {
    return (bits * PANEL) / 2;
  }

  @inline static octetBytes(bits: u32): u32 {
    return bits * PANEL;
  }

  @inline static tileBytes(bits: u32): u32 {
    return Layout.blockBytes(bits) * PANEL;
  }

  /** Bytes of scale codes in a block. Grids have none. */
  @inline static scaleBytes(scaling: Scaling): u32 {
    if (scaling === Scaling.e8m0) return 1;
    return scaling === Scaling.e4m3 || scaling === Scaling.f16 ? 2 : 0;
  }

  @inline static elements(matrix: Matrix, tile: u32): usize {
    return matrix.elements + tile * Layout.tileBytes(matrix.codec.bits);
  }

  @inline static scales(matrix: Matrix, tile: u32): usize {
    return matrix.scales + tile * PANEL * Layout.scaleBytes(matrix.scaling);
  }
}

class Move {
  @inline static one<T>(intoMatrix: bool, inMatrix: usize, inOrder: usize): void {
    if (intoMatrix) store<T>(inMatrix, load<T>(inOrder));
    else store<T>(inOrder, load<T>(inMatrix));
  }

  @inline static two(intoMatrix: bool, lane: usize, packed: usize): void {
    Move.one<u32>(intoMatrix, lane, packed);
    Move.one<u32>(intoMatrix, lane + WORD_BYTES, packed + 4);
  }

  /** `count` blocks, `step` slots apart. */
  @inline static elements(intoMatrix: bool, matrix: Matrix, slot: u32, step: u32, count: u32, packed: usize): void {
    const bits = matrix.codec.bits;
    const tiles = matrix.elements;
    for (; count > 0; count--, slot += step) {
      let lane = tiles + (slot / PANEL) * Layout.tileBytes(bits) + (slot % PANEL) * 4;
      const end = packed + Layout.blockBytes(bits);
      if (bits === 6) {
        Move.two(intoMatrix, lane, packed);
        lane += 2 * WORD_BYTES;
        packed += 8;
      }
      do {
        Move.two(intoMatrix, lane, packed);
        Move.two(intoMatrix, lane + 2 * WORD_BYTES, packed + 8);
        lane += 4 * WORD_BYTES;
        packed += 16;
      } while (packed !== end);
    }
  }

  @inline static scales(intoMatrix: bool, matrix: Matrix, slot: u32, step: u32, count: u32, codes: usize): void {
    const scaling = matrix.scaling;
    const scales = matrix.scales;
    if (scaling === Scaling.e8m0) {
      for (; count > 0; count--, slot += step, codes++) Move.one<u8>(intoMatrix, scales + slot, codes);
    } else if (scaling === Scaling.f16) {
      for (; count > 0; count--, slot += step, codes += 2) Move.one<u16>(intoMatrix, scales + 2 * slot, codes);
    } else if (scaling === Scaling.e4m3) {
      for (; count > 0; count--, slot += step, codes += 2) {
        const first = scales + 2 * slot - (slot % PANEL);
        Move.one<u8>(intoMatrix, first, codes);
        Move.one<u8>(intoMatrix, first + PANEL, codes + 1);
      }
    }
  }

  /** Moves `count` blocks, numbered row by row from `first`, between a matrix and arrays that hold them in order. */
  @inline static blocks(intoMatrix: bool, matrix: Matrix, first: u32, count: u32, packed: usize, scales: usize): void {
    const blocks = matrix.blocks;
    for (const end = first + count; first < end; ) {
      const row = first / blocks;
      const inPanel = row < (matrix.rows & ~(PANEL - 1));
      const run = (inPanel ? min(end, (row + 1) * blocks) : end) - first;
      const step: u32 = inPanel ? PANEL : 1;
      const slot = inPanel ? ((row / PANEL) * blocks + first - row * blocks) * PANEL + (row % PANEL) : first;
      Move.elements(intoMatrix, matrix, slot, step, run, packed);
      Move.scales(intoMatrix, matrix, slot, step, run, scales);
      first += run;
      packed += run * Layout.blockBytes(matrix.codec.bits);
      scales += run * Layout.scaleBytes(matrix.scaling);
    }
  }
}

export function scatter(matrix: Matrix, first: u32, count: u32, packed: usize, scales: usize): void {
  Move.blocks(true, matrix, first, count, packed, scales);
}

export function gather(matrix: Matrix, first: u32, count: u32, packed: usize, scales: usize): void {
  Move.blocks(false, matrix, first, count, packed, scales);
}
