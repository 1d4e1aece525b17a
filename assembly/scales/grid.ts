// Scales in a row-major grid, whose cells may have any number of rows and columns.

import { BLOCK, Matrix, ScaleRule } from "../abi";
import { largestMagnitude, Simd } from "../simd";

const LANE_MASKS = memory.data<i32>([-1, -1, -1, -1, 0, 0, 0, 0], 16);

/** The part of a cell that lies in one row of one chunk. */
@unmanaged
export class Segment {
  matrix: Matrix;
  /** The address of the cell, and its column in the grid. */
  cell: usize;
  cellColumn: u32;
  /** Where the segment's values begin and end, in bytes from the chunk's first. */
  begin: u32;
  end: u32;
  beginsCell: bool;
  endsCell: bool;

  /** A mask of the lanes that lie in a vector's first `bytes`. */
  @inline static firstLanes(bytes: u32): v128 {
    return v128.load(LANE_MASKS + 16 - min<u32>(bytes, 16));
  }
}

export class Grid {
  /** The cells over a row. */
  @inline static row(matrix: Matrix, row: u32): usize {
    row = min(matrix.firstRow + row, matrix.lastRow);
    if (matrix.cellRows > 1) row /= matrix.cellRows;
    return matrix.scales + row * matrix.cellsAcross * 4;
  }
}

/**
 * Calls V's `visit(segment, values, argument)` on each segment of `count` blocks, in order. A row's padding counts as
 * part of its last cell. `segment` is working memory.
 */
export function eachSegment<V>(
  segment: Segment,
  matrix: Matrix,
  first: u32,
  count: u32,
  values: usize,
  argument: usize,
): void {
  const rowEnd = matrix.blocks * BLOCK;
  const bytes = count * BLOCK * 4;
  let column = (first % matrix.blocks) * BLOCK;
  segment.matrix = matrix;
  segment.end = 0;
  for (let row = first / matrix.blocks; segment.end < bytes; row++, column = 0) {
    const cells = Grid.row(matrix, row);
    const rowInCell = row % matrix.cellRows;
    const isLastRow = rowInCell === matrix.cellRows - 1 || row === matrix.lastRow;
    let cell = min(column / matrix.cellColumns, matrix.cellsAcross - 1);
    for (; column < rowEnd && segment.end < bytes; cell++) {
      const cellEnd = cell === matrix.cellsAcross - 1 ? rowEnd : (cell + 1) * matrix.cellColumns;
      const length = min(cellEnd - column, (bytes - segment.end) / 4);
      segment.cell = cells + cell * 4;
      segment.cellColumn = cell;
      segment.begin = segment.end;
      segment.end += length * 4;
      segment.beginsCell = rowInCell === 0 && column === cell * matrix.cellColumns;
      column += length;
      segment.endsCell = isLastRow && column === cellEnd;
      changetype<V>(0).visit(segment, values, argument);
    }
  }
}

/** For `search`, the power of two at or below the largest magnitude: hif8-search.ts goes on from there. */
function scaleFor(largestBits: i32, rule: ScaleRule, largestElement: f32): f32 {
  if (largestBits >= 0x7f800000) return f32.NaN;
  if (rule === ScaleRule.none) return 1;
  if (rule === ScaleRule.search) {
    if (largestBits === 0) return 0;
    return reinterpret<f32>(largestBits >= 1 << 23 ? largestBits & 0x7f800000 : 1 << (31 - clz(largestBits)));
  }
  const largest = reinterpret<f32>(largestBits);
  if (rule === ScaleRule.absmax) {
    return largest === 0 ? reinterpret<f32>((127 - 23) << 23) : max(largest / largestElement, f32.MIN_VALUE);
  }
  const scale = max<f32>(largest, 1e-4) / largestElement;
  return rule === ScaleRule.ue8m0 ? reinterpret<f32>((reinterpret<i32>(scale) + 0x7fffff) & 0x7f800000) : scale;
}

/** Given each cell's segments in order, leaves each cell's scale in it. The argument is the rule. */
export class ChooseCells {
  @inline visit(segment: Segment, values: usize, rule: usize): void {
    const whole = (segment.end - segment.begin) & ~63;
    let rest = i32x4.splat(segment.beginsCell ? 0 : load<i32>(segment.cell));
    for (let at = segment.begin + whole; at < segment.end; at += 16) {
      rest = i32x4.max_s(rest, v128.and(Simd.magnitude(v128.load(values + at)), Segment.firstLanes(segment.end - at)));
    }
    const largest = max(
      largestMagnitude(values + segment.begin, whole / 4),
      i32x4.extract_lane(Simd.maxOfLanes(rest), 0),
    );
    if (segment.endsCell) store<f32>(segment.cell, scaleFor(largest, <ScaleRule>rule, segment.matrix.codec.largest));
    else store<i32>(segment.cell, largest);
  }
}

class Scale {
  @inline static apply(divides: bool, segment: Segment, values: usize, to: usize): void {
    const scale = v128.load32_splat(segment.cell);
    let at = segment.begin;
    for (const end = segment.end; at + 16 <= end; at += 16) {
      v128.store(
        to + at,
        divides ? f32x4.div(v128.load(values + at), scale) : f32x4.mul(v128.load(values + at), scale),
      );
    }
    for (; at < segment.end; at += 4) {
      const value = load<f32>(values + at);
      store<f32>(to + at, divides ? value / load<f32>(segment.cell) : value * load<f32>(segment.cell));
    }
  }
}

/** The argument is where the quotients go. */
export class DivideByCells {
  @inline visit(segment: Segment, values: usize, to: usize): void {
    Scale.apply(true, segment, values, to);
  }
}

export class MultiplyByCells {
  @inline visit(segment: Segment, values: usize, to: usize): void {
    Scale.apply(false, segment, values, to);
  }
}

/** The offset, in a row of the grid, of the cell over a column. */
function cellOffset(matrix: Matrix, column: u32): u32 {
  return matrix.cellsAcross === 1 ? 0 : min(column / matrix.cellColumns, matrix.cellsAcross - 1) * 4;
}

/** The cells over a column of a vector, and over the same column of its next three blocks. */
export function cellsOfFourBlocks(matrix: Matrix, column: u32): v128 {
  const cells = matrix.scales;
  const first = cellOffset(matrix, column);
  const fourth = cellOffset(matrix, column + 3 * BLOCK);
  const ends = v128.load32_lane(cells + fourth, v128.load32_splat(cells + first), 3);
  if (first === fourth) return ends;
  const three = v128.load32_lane(cells + cellOffset(matrix, column + BLOCK), ends, 1);
  return v128.load32_lane(cells + cellOffset(matrix, column + 2 * BLOCK), three, 2);
}

/**
 * For `count` columns, `step` apart, stores a vector of the cells over four rows. The vectors are 32 bytes apart, and up
 * to three more may follow.
 */
export function gatherCells(matrix: Matrix, row: u32, column: u32, step: u32, count: u32, to: usize): void {
  const first = Grid.row(matrix, row);
  const second = Grid.row(matrix, row + 1);
  const third = Grid.row(matrix, row + 2);
  const fourth = Grid.row(matrix, row + 3);
  const end = to + count * 32;
  // Narrower cells would not reach the end of a row's padding.
  if (step === matrix.cellColumns && step >= <u32>BLOCK) {
    for (let at = cellOffset(matrix, column); to < end; at += 16, to += 128) {
      Simd.storeTransposed(
        to,
        32,
        v128.load(first + at),
        v128.load(second + at),
        v128.load(third + at),
        v128.load(fourth + at),
      );
    }
    return;
  }
  for (; to !== end; to += 32, column += step) {
    const at = cellOffset(matrix, column);
    const two = v128.load32_lane(second + at, v128.load32_zero(first + at), 1);
    v128.store(to, v128.load32_lane(fourth + at, v128.load32_lane(third + at, two, 2), 3));
  }
}
