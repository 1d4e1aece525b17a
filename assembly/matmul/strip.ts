// A strip is a run of tiles with their scales decoded, so that the kernels need not know how a format is scaled.

import { BLOCK, Care, Codec, Matrix, PANEL, Scaling } from "../abi";
import { BYTE_ONES } from "../constants";
import { Layout, WORD_BYTES } from "../layout";
import { decodeBlockScales } from "../scales/blocks";
import { cellsOfFourBlocks, Grid, gatherCells } from "../scales/grid";
import { Hif4, UNIT } from "../scales/hif4";
import { Simd } from "../simd";

/** The most blocks in a strip. Its groups must be of eight columns or more, or else it has at most an eighth as many. */
export const STRIP_BLOCKS: u32 = 64;
/** A group's scales: a binary32 for each slot. */
export const SCALES_BYTES: u32 = PANEL * 4;
const HEADER_BYTES: u32 = 64;
const ARRAY_BYTES: u32 = STRIP_BLOCKS * (BLOCK / 8) * SCALES_BYTES;
/** With a gap, so that two strips' arrays do not compete for the same cache sets. */
export const STRIP_BYTES: u32 = HEADER_BYTES + 2 * ARRAY_BYTES + 2048;

@unmanaged
export class Strip {
  codec: Codec;
  /** Its tiles' elements. */
  begin: usize;
  end: usize;
  blocks: u32;
  /** Columns under each set of scales. The last group may be cut short. */
  group: u32;
  /** `Scaling.none` once the scales are staged. Until then `codes` has them, under `tensorScale`. */
  unstaged: Scaling;
  codes: usize;
  tensorScale: f32;
  /** Written only so that a load is not optimized away. */
  touched: u32;
  /** For the kernels of floats. */
  care: Care;
  xScale: f32;

  @inline get scales(): usize {
    return changetype<usize>(this) + HEADER_BYTES;
  }

  /** From a quad of HiF4 elements to its doublings: 1, 2 or 4 in two bytes for each slot. */
  @inline get toDoublings(): usize {
    return this.scales + ARRAY_BYTES - this.begin;
  }

  @inline get groups(): u32 {
    return (this.blocks * BLOCK + this.group - 1) >> ctz(this.group);
  }

  /** The strip that follows it in memory. */
  @inline get partner(): Strip {
    return changetype<Strip>(changetype<usize>(this) + STRIP_BYTES);
  }
}

/** Stores each slot's cell for every `step` columns of `blocks` tiles. A vector's step must be a block or less. */
function gatherSlots(matrix: Matrix, tile: u32, blocks: u32, step: u32, to: usize): void {
  if (matrix.rows > 1) {
    const panel = tile / matrix.blocks;
    const first = (tile - panel * matrix.blocks) * BLOCK;
    const column = first & ~(step - 1);
    const count = (first + blocks * BLOCK - column + step - 1) >> ctz(step);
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

const POWERS_OF_TWO = memory.data<u8>([1, 2, 4, 0]);

class Doublings {
  /** A byte of each of eight cells, twice over. `pattern` says which. */
  @inline static pick(first: v128, second: v128, pattern: v128): v128 {
    return i32x4.shuffle(Simd.lookUp(first, pattern), Simd.lookUp(second, pattern), 0, 4, 1, 5);
  }

  @inline static store(to: usize, octets: v128, octetBit: v128, quads: v128, quadBits: v128): void {
    const ones = v128.load32_splat(BYTE_ONES);
    const shifts = i8x16.add(
      i8x16.min_u(v128.and(octets, octetBit), ones),
      i8x16.min_u(v128.and(quads, quadBits), ones),
    );
    const factors = Simd.lookUp(v128.load32_splat(POWERS_OF_TWO), shifts);
    v128.store(to, Simd.zipBytes(factors, factors, 0));
    v128.store(to + Layout.quadBytes(4), Simd.zipBytes(factors, factors, 1));
  }
}

/** For the first block of a unit, the second, and a vector's, which alternate: the byte of its quads' flags. */
const QUAD_FLAG_BYTES = memory.data<u32>([0x0e0a0602, 0x0f0b0703, 0x0f0a0702]);
/** And the bit of its first octet's flag. */
const OCTET_BITS = memory.data<u32>([0x01010101, 0x10101010, 0x10011001]);

function stageUnits(strip: Strip, matrix: Matrix, tile: u32): void {
  const isVector = matrix.rows === 1;
  const stride = (BLOCK / strip.group) * SCALES_BYTES;
  let part = isVector ? 2 : (tile % matrix.blocks) & 1;
  // The cells wait in the last part of the scales' array, which is read before it is written.
  let cells = strip.scales + ARRAY_BYTES - STRIP_BLOCKS * SCALES_BYTES;
  gatherSlots(matrix, tile, strip.blocks, isVector ? BLOCK : UNIT, cells);
  const octetFlagBytes = v128.load32_splat(memory.data<u32>([0x0d090501]));
  const quadBits = v128.load(memory.data<u32>([0x01010101, 0x01010101, 0x02020202, 0x02020202], 16));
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
    const octets = Doublings.pick(first, second, octetFlagBytes);
    const quads = Doublings.pick(first, second, v128.load32_splat(QUAD_FLAG_BYTES + part * 4));
    const octetBit = v128.load32_splat(OCTET_BITS + part * 4);
    Doublings.store(to, octets, octetBit, quads, quadBits);
    Doublings.store(to + WORD_BYTES, i16x8.shr_u(octets, 1), octetBit, i16x8.shr_u(quads, 2), quadBits);
    Doublings.store(to + 2 * WORD_BYTES, i16x8.shr_u(octets, 2), octetBit, i16x8.shr_u(quads, 4), quadBits);
    Doublings.store(to + 3 * WORD_BYTES, i16x8.shr_u(octets, 3), octetBit, i16x8.shr_u(quads, 6), quadBits);
    cells += select<u32>(SCALES_BYTES, 0, part !== 0);
    part ^= <u32>!isVector;
  }
}

/** Where groups are half a block and the format's are whole, gives each second group the scales of the first. */
function repeatScales(scales: usize, blocks: u32): void {
  for (const end = scales + blocks * 2 * SCALES_BYTES; scales !== end; scales += 2 * SCALES_BYTES) {
    v128.store(scales, v128.load(scales), SCALES_BYTES);
    v128.store(scales, v128.load(scales, 16), SCALES_BYTES + 16);
  }
}

function setTiles(strip: Strip, matrix: Matrix, tile: u32, blocks: u32, group: u32): void {
  strip.codec = matrix.codec;
  strip.begin = Layout.elements(matrix, tile);
  strip.end = Layout.elements(matrix, tile + blocks);
  strip.blocks = blocks;
  strip.group = group;
  strip.unstaged = Scaling.none;
}

/** Whether the direct kernels of integers can decode a matrix's scales as it goes, which hides the wait for them. */
export function needsNoStaging(matrix: Matrix, group: u32): bool {
  return (
    group === matrix.group &&
    (matrix.scaling === Scaling.e8m0 || (matrix.scaling === Scaling.e4m3 && matrix.codec.bits === 4))
  );
}

/** `openStrip` for such a matrix and those kernels. The strip may be of any length. */
export function openUnstagedStrip(strip: Strip, matrix: Matrix, tile: u32, blocks: u32): void {
  setTiles(strip, matrix, tile, blocks, matrix.group);
  strip.unstaged = matrix.scaling;
  strip.codes = Layout.scales(matrix, tile);
  strip.tensorScale = matrix.tensorScale;
}

/**
 * Sets a strip to `blocks` tiles of one panel, or of a vector. `group` is the matrix's, or 16 where that is 32. Under a
 * binary32 grid it may be any power of two up to the matrix's, and for a vector up to 32.
 */
export function openStrip(strip: Strip, matrix: Matrix, tile: u32, blocks: u32, group: u32): void {
  setTiles(strip, matrix, tile, blocks, group);
  if (matrix.scaling === Scaling.none) return;
  if (matrix.scaling === Scaling.f32) {
    gatherSlots(matrix, tile, blocks, group, strip.scales);
    return;
  }
  if (matrix.scaling === Scaling.hif4) {
    stageUnits(strip, matrix, tile);
  } else {
    const count = (blocks * BLOCK * PANEL) >> ctz(matrix.group);
    decodeBlockScales(
      matrix,
      Layout.scales(matrix, tile),
      count,
      strip.scales,
      SCALES_BYTES << (<u32>(group < matrix.group)),
    );
  }
  if (group < matrix.group) repeatScales(strip.scales, blocks);
}
