// A strip is a run of tiles with their scales decoded, so that the kernels need not know how a format is scaled.

import { BLOCK, Care, Codec, PANEL, Scaling } from "../abi";

/** The most blocks in a strip with staged scales. Its groups must be of eight columns or more, or else it has at most an eighth as many. */
export const STRIP_BLOCKS: u32 = 64;
/** A group's scales: a binary32 for each slot. */
export const SCALES_BYTES: u32 = PANEL * 4;
const HEADER_BYTES: u32 = 64;
export const ARRAY_BYTES: u32 = STRIP_BLOCKS * (BLOCK / 8) * SCALES_BYTES;
/** With a gap, so that two strips' arrays do not compete for the same cache sets. */
export const STRIP_BYTES: u32 = HEADER_BYTES + 2 * ARRAY_BYTES + 2048;

@unmanaged
export class Strip {
  codec: Codec;
  /** Its tiles' elements. */
  begin: usize;
  end: usize;
  blocks: u32;
  /** Those of its blocks, less any padding that `Panels.openTrimmed` has left out. */
  columns: u32;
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
    return (this.columns + this.group - 1) >> ctz(this.group);
  }

  /** The strip that follows it in memory. */
  @inline get partner(): Strip {
    return changetype<Strip>(changetype<usize>(this) + STRIP_BYTES);
  }
}
