// Few rows of X: the weights are decoded in registers. Integers are decoded once, by the first four rows.

import { Care, Product, Rounding, Scaling } from "../abi";
import { Need, roundingNeed } from "./bf16-weights";
import { addExpanded, stretchOf } from "./expanded";
import { sumFloats, sumRoundedFloats } from "./floats";
import { Multiplier } from "./multipliers";
import { oneRowIntegers } from "./one-row-integers";
import { INTERLEAVED, Operands, RowReport } from "./operands";
import { Panels, SUM_BYTES, TO_SUMS } from "./panels";
import { storedRows } from "./several-rows";
import { Stage } from "./stage";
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
    if (hasPartners) Panels.openTrimmed(strip.partner, job, firstPanel + partnerOf(panel, panels), 0, stretch);
    for (let block: u32 = 0; block < weights.blocks; block += stretch) {
      Panels.openTrimmed(strip, job, firstPanel + panel, block, min(stretch, weights.blocks - block));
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

/**
 * Unstaged panels follow one another in memory, and short ones would take as long to open as to multiply. Returns how many
 * of `turns`, after the first, need only move their strips on. The last two may have the gathered panel.
 */
function followingTurns(job: Product, turns: u32): u32 {
  return Stage.isNeedless(job.weights, job.group) ? max(turns, 3) - 3 : 0;
}

function sumOneRow<M extends Multiplier>(job: Product, firstPanel: u32, panels: u32, strip: Strip): void {
  const blocks = job.weights.blocks;
  const turns = (panels + 1) / 2;
  const firstX = job.operands;
  const blockBytes = Operands.blockWords(job) * 4;
  const following = followingTurns(job, turns);
  const codeBytes = Stage.codeBytes(job.weights);
  let sums = changetype<usize>(strip) + TO_SUMS;
  for (let turn: u32 = 0; turn < turns; turn++, sums += SUM_BYTES) {
    for (let block: u32 = 0; block < blocks; block += strip.blocks) {
      if (turn - 1 < following) {
        Stage.moveOn(strip, codeBytes);
        Stage.moveOn(strip.partner, codeBytes);
      } else {
        Panels.openDirect(strip, job, firstPanel + turn, block, blocks);
        Panels.openDirect(strip.partner, job, firstPanel + partnerOf(turn, panels), block, blocks);
      }
      oneRowIntegers<M>(strip, firstX + block * blockBytes, sums, sums + turns * SUM_BYTES);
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
  const blocks = job.weights.blocks;
  const most = rows > INTERLEAVED ? stretchOf<M>() : blocks;
  const expanded = changetype<usize>(strip.partner);
  const firstX = Operands.address(job, firstRow, 0);
  const blockBytes = Operands.blockWords(job) * Operands.stride(job);
  const following = blocks <= most ? followingTurns(job, panels) : 0;
  const codeBytes = Stage.codeBytes(job.weights);
  let sums = changetype<usize>(strip) + TO_SUMS;
  for (let panel: u32 = 0; panel < panels; panel++, sums += rows * SUM_BYTES) {
    for (let block: u32 = 0; block < blocks; block += strip.blocks) {
      if (panel - 1 < following) Stage.moveOn(strip, codeBytes);
      else Panels.openDirect(strip, job, firstPanel + panel, block, most);
      const x = firstX + block * blockBytes;
      storedRows<M>(rows, strip, x, sums);
      if (rows > INTERLEAVED) addExpanded<M>(job, INTERLEAVED, rows, strip, 0, strip.groups, expanded, x, sums);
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
