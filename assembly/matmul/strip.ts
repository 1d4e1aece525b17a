// A strip is a run of tiles with their scales decoded, so that the kernels need not know how a format is scaled.

import { BLOCK, Care, Codec, Matrix, PANEL, Scaling } from "../abi";
import { BYTE_ONES } from "../constants";
import { Layout, WORD_BYTES } from "../layout";
import { decodeBlockScales } from "../scales/blocks";
import { gatherCells } from "../scales/grid";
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
  /** For the kernels of floats. */
  care: Care;
  xScale: f32;

  @inline get scales(): usize {
    return changetype<usize>(this) + HEADER_BYTES;
  }

  /**
   * From an octet of HiF4 elements to its doublings: a byte, 1, 2 or 4, for each of four slots, for the first quad and
   * the second of one half of the slots, then of the other.
   */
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

/** Copies the cell over the start of every `step` columns from `skipped` on, to words `stride` bytes apart. */
function gatherSlots(matrix: Matrix, tile: u32, step: u32, skipped: u32, count: u32, to: usize, stride: u32): void {
  const panel = tile / matrix.blocks;
  const column = (tile - panel * matrix.blocks) * BLOCK;
  for (let slot: u32 = 0; slot < <u32>PANEL; slot++, to += 4) {
    // A vector's blocks fill the slots in order.
    if (matrix.rows === 1)
      gatherCells(matrix, 0, (tile * PANEL + slot) * BLOCK + skipped, PANEL * BLOCK, count, to, stride);
    else gatherCells(matrix, panel * PANEL + slot, column & ~(step - 1), step, count, to, stride);
  }
}

function stageGrid(strip: Strip, matrix: Matrix, tile: u32): void {
  const group = strip.group;
  if (matrix.rows > 1) {
    gatherSlots(matrix, tile, group, 0, strip.groups, strip.scales, SCALES_BYTES);
    return;
  }
  const stride = (BLOCK / group) * SCALES_BYTES;
  for (let skipped: u32 = 0; skipped < <u32>BLOCK; skipped += group) {
    gatherSlots(matrix, tile, group, skipped, strip.blocks, strip.scales + (skipped / group) * SCALES_BYTES, stride);
  }
}

class Doublings {
  /** Byte `pattern[i]` of the first four cells for each of the first eight bytes, and of the last four for the rest. */
  @inline static pick(first: v128, second: v128, pattern: v128): v128 {
    return i64x2.shuffle(Simd.lookUp(first, pattern), Simd.lookUp(second, pattern), 0, 2);
  }

  @inline static store(to: usize, octets: v128, octetBit: v128, quads: v128, quadBits: v128): void {
    const ones = v128.load32_splat(BYTE_ONES);
    const shifts = i8x16.add(
      i8x16.min_u(v128.and(octets, octetBit), ones),
      i8x16.min_u(v128.and(quads, quadBits), ones),
    );
    v128.store(to, Simd.lookUp(v128.load32_splat(memory.data<u32>([0x00040201])), shifts));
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
  gatherSlots(matrix, tile, UNIT, 0, isVector ? strip.blocks : (strip.blocks + part + 1) / 2, cells, SCALES_BYTES);
  const octetFlagBytes = v128.load32_splat(memory.data<u32>([0x0d090501]));
  const quadBits = v128.load64_splat(memory.data<u32>([0x01010101, 0x02020202], 8));
  let to = strip.begin + strip.toDoublings;
  for (let scales = strip.scales, left = strip.blocks; left > 0; left--, scales += stride, to += 4 * WORD_BYTES) {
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

/**
 * Sets a strip to `blocks` tiles of one panel, or of a vector. `group` is the matrix's, or 16 where that is 32. Under a
 * binary32 grid it may be any power of two up to the matrix's, and for a vector up to 32.
 */
export function openStrip(strip: Strip, matrix: Matrix, tile: u32, blocks: u32, group: u32): void {
  strip.codec = matrix.codec;
  strip.begin = Layout.elements(matrix, tile);
  strip.end = Layout.elements(matrix, tile + blocks);
  strip.blocks = blocks;
  strip.group = group;
  if (matrix.scaling === Scaling.none) return;
  if (matrix.scaling === Scaling.f32) {
    stageGrid(strip, matrix, tile);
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
