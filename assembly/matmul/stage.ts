// Setting a strip to a run of a matrix's tiles.

import { BLOCK, Matrix, PANEL, Scaling } from "../abi";
import { Layout } from "../layout";
import { decodeBlockScales } from "../scales/blocks";
import { gatherSlots, stageUnits } from "./stage-cells";
import { SCALES_BYTES, Strip } from "./strip";

/** Where groups are half a block and the format's are whole, gives each second group the scales of the first. */
function repeatScales(scales: usize, blocks: u32): void {
  for (const end = scales + blocks * 2 * SCALES_BYTES; scales !== end; scales += 2 * SCALES_BYTES) {
    v128.store(scales, v128.load(scales), SCALES_BYTES);
    v128.store(scales, v128.load(scales, 16), SCALES_BYTES + 16);
  }
}

export class Stage {
  @inline static setTiles(strip: Strip, matrix: Matrix, tile: u32, blocks: u32, group: u32): void {
    strip.codec = matrix.codec;
    strip.begin = Layout.elements(matrix, tile);
    strip.end = Layout.elements(matrix, tile + blocks);
    strip.blocks = blocks;
    strip.columns = blocks * BLOCK;
    strip.group = group;
    strip.unstaged = Scaling.none;
  }

  /** Whether the direct kernels of integers can decode a matrix's scales as they go, which hides the wait for them. */
  @inline static isNeedless(matrix: Matrix, group: u32): bool {
    const bits = matrix.codec.bits;
    const scaling = matrix.scaling;
    if (group !== matrix.group) return false;
    return (
      scaling === Scaling.e8m0 || (scaling === Scaling.e4m3 && bits === 4) || (scaling === Scaling.f16 && bits === 8)
    );
  }

  /** `openStrip` for such a matrix and those kernels. The strip may be of any length. */
  @inline static openUnstaged(strip: Strip, matrix: Matrix, tile: u32, blocks: u32): void {
    Stage.setTiles(strip, matrix, tile, blocks, matrix.group);
    strip.unstaged = matrix.scaling;
    strip.codes = Layout.scales(matrix, tile);
    strip.tensorScale = matrix.tensorScale;
  }

  /** The scale codes of a panel. */
  @inline static codeBytes(matrix: Matrix): u32 {
    return matrix.blocks * PANEL * Layout.scaleBytes(matrix.scaling);
  }

  /** Sets an unstaged strip of a whole panel to the next. */
  @inline static moveOn(strip: Strip, codeBytes: u32): void {
    const end = strip.end;
    strip.end = 2 * end - strip.begin;
    strip.begin = end;
    strip.codes += codeBytes;
  }
}

/**
 * Sets a strip to `blocks` tiles of one panel, or of a vector. `group` is the matrix's, or 16 where that is 32. Under a
 * binary32 grid it may be any power of two up to the matrix's, and for a vector up to 32.
 */
export function openStrip(strip: Strip, matrix: Matrix, tile: u32, blocks: u32, group: u32): void {
  Stage.setTiles(strip, matrix, tile, blocks, group);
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
