// A product's weights as panels of eight rows, and where a thread keeps their sums.

import { BLOCK, Matrix, PANEL, Product } from "../abi";
import { Layout } from "../layout";
import { openStrip, Stage } from "./stage";
import { STRIP_BLOCKS, STRIP_BYTES, Strip } from "./strip";

/**
 * Scratch memory holds two strips, or one and its expanded weights. Then come the sums as [panel][operand row][8], and
 * those of past spans.
 */
export const TO_SUMS: u32 = 2 * STRIP_BYTES;
export const SUM_BYTES: u32 = PANEL * 4;

export class Panels {
  @inline static count(job: Product): u32 {
    return (job.weights.rows + PANEL - 1) / PANEL;
  }

  @inline static matrix(job: Product, panel: u32): Matrix {
    return panel < job.weights.rows / PANEL ? job.weights : job.lastPanel;
  }

  /** The panel's first tile in that matrix. */
  @inline static tile(job: Product, panel: u32): u32 {
    return panel < job.weights.rows / PANEL ? panel * job.weights.blocks : 0;
  }

  /** Sets a strip to `blocks` of a panel, from `block` on. */
  @inline static open(strip: Strip, job: Product, panel: u32, block: u32, blocks: u32, group: u32): void {
    strip.care = job.care;
    openStrip(strip, Panels.matrix(job, panel), Panels.tile(job, panel) + block, blocks, group);
  }

  /** The same for the kernels of floats, which can skip the padding that ends a row: most of a short one. */
  @inline static openTrimmed(strip: Strip, job: Product, panel: u32, block: u32, blocks: u32): void {
    Panels.open(strip, job, panel, block, blocks, job.weights.group);
    if ((block + blocks) * BLOCK <= job.columns) return;
    strip.columns = job.columns - block * BLOCK;
    const paddedEnd = strip.end;
    strip.end = strip.begin + (strip.columns / 8) * Layout.octetBytes(strip.codec.bits);
    // The CPU fetches ahead only while every cache line is read.
    for (let at = strip.end; at < paddedEnd; at += 64) strip.touched = load<u32>(at);
  }

  /** The same for the direct kernels of integers, with as many blocks as can be taken at once, up to `most`. */
  @inline static openDirect(strip: Strip, job: Product, panel: u32, block: u32, most: u32): void {
    const left = min(most, job.weights.blocks - block);
    if (Stage.isNeedless(job.weights, job.group))
      Stage.openUnstaged(strip, Panels.matrix(job, panel), Panels.tile(job, panel) + block, left);
    else Panels.open(strip, job, panel, block, min(STRIP_BLOCKS, left), job.group);
  }
}
