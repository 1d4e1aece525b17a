// Few rows of X: the weights are decoded in registers.

import { Care, Product, Rounding, Scaling } from "../abi";
import { Need, roundingNeed } from "./bf16-weights";
import { sumFloats, sumRoundedFloats } from "./floats";
import { Multiplier } from "./multipliers";
import { oneRowIntegers } from "./one-row-integers";
import { INTERLEAVED, Operands, RowReport } from "./operands";
import { Panels, SUM_BYTES, TO_SUMS } from "./panels";
import { storedRows } from "./several-rows";
import { STRIP_BLOCKS, Strip } from "./strip";

/** Partners come from the two halves of the range. A panel without one is done twice, once into spare sums. */
function partnerOf(panel: u32, panels: u32): u32 {
  const other = panel + (panels + 1) / 2;
  return other < panels ? other : panel;
}

function sumFloatsDirectly(job: Product, firstRow: u32, rows: u32, firstPanel: u32, panels: u32, strip: Strip): void {
  const weights = job.weights;
  const hasPartners = weights.scaling === Scaling.none;
  const stretch = hasPartners ? weights.blocks : STRIP_BLOCKS;
  const turns = hasPartners ? (panels + 1) / 2 : panels;
  const toOtherSums = turns * rows * SUM_BYTES;
  for (let panel: u32 = 0; panel < turns; panel++) {
    if (hasPartners) Panels.open(strip.partner, job, firstPanel + partnerOf(panel, panels), 0, stretch, weights.group);
    for (let block: u32 = 0; block < weights.blocks; block += stretch) {
      Panels.open(strip, job, firstPanel + panel, block, min(stretch, weights.blocks - block), weights.group);
      const need = job.rounding === Rounding.Bf16 ? roundingNeed(strip) : Need.Nothing;
      if (need === Need.Anything) strip.care = Care.Full;
      for (let row: u32 = 0; row < rows; row++) {
        const x = Operands.address(job, firstRow + row, block);
        const sums = changetype<usize>(strip) + TO_SUMS + (panel * rows + row) * SUM_BYTES;
        strip.xScale = RowReport.of(job, firstRow + row).xScale;
        if (need !== Need.Nothing) sumRoundedFloats(strip, x, sums, toOtherSums);
        else sumFloats(strip, job.lifts !== 0 ? x + Operands.toLifted(job) : x, sums, toOtherSums);
      }
    }
  }
}

function sumOneRow<M extends Multiplier>(job: Product, firstPanel: u32, panels: u32, strip: Strip): void {
  const turns = (panels + 1) / 2;
  for (let turn: u32 = 0; turn < turns; turn++) {
    const panel = firstPanel + turn;
    const other = firstPanel + partnerOf(turn, panels);
    const sums = changetype<usize>(strip) + TO_SUMS + turn * SUM_BYTES;
    for (let block: u32 = 0; block < job.weights.blocks; block += strip.blocks) {
      Panels.openDirect(strip, job, panel, block);
      Panels.openDirect(strip.partner, job, other, block);
      oneRowIntegers<M>(strip, Operands.address(job, 0, block), sums, sums + turns * SUM_BYTES);
    }
  }
}

function sumStored<M extends Multiplier>(
  job: Product,
  firstRow: u32,
  rows: u32,
  firstPanel: u32,
  panels: u32,
  strip: Strip,
): void {
  for (let panel: u32 = 0; panel < panels; panel++) {
    const sums = changetype<usize>(strip) + TO_SUMS + panel * rows * SUM_BYTES;
    for (let block: u32 = 0; block < job.weights.blocks; block += strip.blocks) {
      Panels.openDirect(strip, job, firstPanel + panel, block);
      const x = Operands.address(job, firstRow, block);
      for (let row: u32 = 0; row < rows; row += INTERLEAVED) {
        storedRows<M>(rows - row, strip, x + row * job.operandBytes, sums + row * SUM_BYTES);
      }
    }
  }
}

export function sumDirectly<M extends Multiplier>(
  job: Product,
  firstRow: u32,
  rows: u32,
  firstPanel: u32,
  panels: u32,
  strip: Strip,
): void {
  if (changetype<M>(0).columns() === 1) sumFloatsDirectly(job, firstRow, rows, firstPanel, panels, strip);
  else if (!Operands.isInterleaved(job)) sumOneRow<M>(job, firstPanel, panels, strip);
  else sumStored<M>(job, firstRow, rows, firstPanel, panels, strip);
}
