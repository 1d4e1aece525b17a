// HiF4's units of 64 values. A unit's cell in the grid is its E6M2 scale code, then a flag that doubles each of its
// eight octets, then one that doubles each of its sixteen quads.

import { BLOCK, Matrix } from "../abi";
import { Bf16, clear, copy, Magnitudes, Simd } from "../simd";
import { Grid } from "./grid";

export const UNIT = 64;
export const UNIT_BYTES = UNIT * 4;
export const HIGHEST_CODE = 254;
const NAN_CODE = 255;
/** The bits of code 0, which is 2^-48. */
const SMALLEST_SCALE = (127 - 48) << 23;
const POWERS = memory.data<f32>([1, 2, 4]);
const QUARTER = memory.data<f32>([0.25]);

export class Hif4 {
  @inline static scale(code: i32): f32 {
    return reinterpret<f32>((code << 21) + SMALLEST_SCALE);
  }

  /** The scales of four cells. */
  @inline static scales(cells: v128): v128 {
    const lowByte = v128.load32_splat(memory.data<u32>([NAN_CODE]));
    const codes = v128.and(cells, lowByte);
    const scales = i32x4.add(i32x4.shl(codes, 21), v128.load32_splat(memory.data<u32>([SMALLEST_SCALE])));
    return v128.or(scales, i32x4.eq(codes, lowByte));
  }

  /** The flags of a unit's `index`-th four quads, given a mask for each and for its octet, in their places in a cell. */
  @inline static flags(index: u32, octetDoubles: v128, quadDoubles: v128): u32 {
    const octets = i32x4.bitmask(octetDoubles);
    return (((octets & 1) | ((octets >> 1) & 2)) << (8 + 2 * index)) | (i32x4.bitmask(quadDoubles) << (16 + 4 * index));
  }

  /** Each lane's partner in its octet. */
  @inline static partners(quads: v128): v128 {
    return i32x4.shuffle(quads, quads, 1, 0, 3, 2);
  }

  @inline static roundToBf16(value: f32): f32 {
    return f32x4.extract_lane(Bf16.round(f32x4.splat(value)), 0);
  }
}

/** The reference rounds a seventh of the largest magnitude twice, and the seventh itself is a BF16. */
export function defaultCode(largest: i32): i32 {
  if (largest >= 0x7f800000) return NAN_CODE;
  const above = max(reinterpret<i32>(Hif4.roundToBf16(reinterpret<f32>(largest) * 0.142578125)) - SMALLEST_SCALE, 0);
  return min((above + 0xfffff + ((above >> 21) & 1)) >> 21, HIGHEST_CODE);
}

export function defaultFlags(values: usize, reciprocal: f32): u32 {
  const two = f32x4.splat(2);
  const four = f32x4.splat(4);
  let flags: u32 = 0;
  for (let index: u32 = 0; index < 4; index++, values += 64) {
    const ab = Magnitudes.fold(Simd.magnitude(v128.load(values)), Simd.magnitude(v128.load(values, 16)));
    const cd = Magnitudes.fold(Simd.magnitude(v128.load(values, 32)), Simd.magnitude(v128.load(values, 48)));
    const quads = f32x4.mul(Magnitudes.fold(ab, cd), f32x4.splat(reciprocal));
    const octetDoubles = f32x4.ge(i32x4.max_s(quads, Hif4.partners(quads)), four);
    flags |= Hif4.flags(index, octetDoubles, f32x4.ge(quads, v128.bitselect(four, two, octetDoubles)));
  }
  return flags;
}

class Quad {
  @inline static unscale(rounds: bool, values: usize, factor: v128): v128 {
    const x = f32x4.add(v128.load(values), f32x4.splat(0));
    if (!rounds) return f32x4.mul(f32x4.mul(x, factor), v128.load32_splat(QUARTER));
    return Simd.withSignOf(
      f32x4.mul(Simd.roundHalfUp(f32x4.mul(Simd.magnitude(x), factor)), v128.load32_splat(QUARTER)),
      x,
    );
  }
}

/** Writes `blocks` of a unit in the elements' range, with -0 as +0. `rounds` is to quarters, ties away from zero. */
export function unscaleUnit(rounds: bool, values: usize, blocks: u32, cell: u32, reciprocal: f32, to: usize): void {
  const reciprocals = f32x4.splat(reciprocal);
  let octets = cell >> 8;
  let quads = cell >> 16;
  for (const end = values + blocks * BLOCK * 4; values !== end; values += 32, to += 32, octets >>= 1, quads >>= 2) {
    const powers = POWERS + 8 - (octets & 1) * 4;
    v128.store(to, Quad.unscale(rounds, values, f32x4.mul(reciprocals, v128.load32_splat(powers - (quads & 1) * 4))));
    v128.store(
      to,
      Quad.unscale(rounds, values + 16, f32x4.mul(reciprocals, v128.load32_splat(powers - (quads & 2) * 2))),
      16,
    );
  }
}

/** The address of a whole unit that begins at `values`. A lone block is padded in `spare`. */
export function wholeUnit(values: usize, blocks: u32, spare: usize): usize {
  if (blocks * BLOCK === UNIT) return values;
  copy(spare, values, BLOCK * 4);
  clear(spare + BLOCK * 4, BLOCK * 4);
  return spare;
}

/** Doubles the elements of `count` blocks as their flags say, and stores each block's scale. */
export function applyFlags(matrix: Matrix, first: u32, count: u32, values: usize, scales: usize): void {
  let block = first % matrix.blocks;
  let cells = Grid.row(matrix, first / matrix.blocks);
  for (; count > 0; count--, scales += 4) {
    const cell = load<u32>(cells + (block >> 1) * 4);
    v128.store32_lane(scales, Hif4.scales(i32x4.splat(cell)), 0);
    let octets = cell >> (8 + 4 * (block & 1));
    let quads = cell >> (16 + 8 * (block & 1));
    for (const end = values + BLOCK * 4; values !== end; values += 32, octets >>= 1, quads >>= 2) {
      const factors = POWERS + (octets & 1) * 4;
      v128.store(values, f32x4.mul(v128.load(values), v128.load32_splat(factors + (quads & 1) * 4)));
      v128.store(values, f32x4.mul(v128.load(values, 16), v128.load32_splat(factors + (quads & 2) * 2)), 16);
    }
    if (++block < matrix.blocks) continue;
    block = 0;
    cells += matrix.cellsAcross * 4;
  }
}
