// Many rows of X: a stretch of weights is expanded once, and all the rows run over it.

import { BLOCK, MAX_TILE_SUMS, Product, Rounding, SPAN_BLOCKS } from "../abi";
import { clear } from "../simd";
import { roundExpanded } from "./bf16-weights";
import { expandFloats } from "./floats";
import { expandIntegers } from "./integers";
import { Multiplier } from "./multipliers";
import { INTERLEAVED, Operands } from "./operands";
import { BYTE_BLOCK_BYTES, halveLargeBlocks } from "./pairs";
import { Panels, SUM_BYTES, TO_SUMS } from "./panels";
import { expandedRows } from "./several-rows";
import { Strip } from "./strip";

const TO_PAST_SUMS: u32 = MAX_TILE_SUMS * SUM_BYTES;
/** Steps to expand at a time: about 8 KB, which leaves the first-level cache room for operands. */
const EXPANDED_STEPS: u32 = 256;
const EXPANDED_BYTES: u32 = EXPANDED_STEPS * 32;
/** Operands up to this size stay in the second-level cache while the weights stream past in memory order. */
const CACHED_OPERAND_BYTES: u32 = 262144;

/** Adds one array of sums to another, and zeroes the first. */
function moveSums(to: usize, from: usize, bytes: u32): void {
  for (const end = from + bytes; from !== end; from += 16, to += 16) {
    v128.store(to, f32x4.add(v128.load(to), v128.load(from)));
    v128.store(from, f32x4.splat(0));
  }
}

/** The blocks to expand at a time. */
export function stretchOf<M extends Multiplier>(): u32 {
  return (EXPANDED_STEPS * changetype<M>(0).columns()) / BLOCK;
}

/** `expandedRows` for rows `row` to `rows` of those at `x` and `sums`. */
export function addExpanded<M extends Multiplier>(
  job: Product,
  row: u32,
  rows: u32,
  strip: Strip,
  first: u32,
  groups: u32,
  w: usize,
  x: usize,
  sums: usize,
): void {
  for (; row < rows; row += INTERLEAVED) {
    expandedRows<M>(rows - row, strip, first, groups, w, x + row * job.operandBytes, sums + row * SUM_BYTES);
  }
}

/** `panels` take turns over each stretch of K, so that the operands for it are read from cache. */
function sumPanels<M extends Multiplier>(
  job: Product,
  firstRow: u32,
  rows: u32,
  firstPanel: u32,
  panels: u32,
  sums: usize,
  strip: Strip,
): void {
  const expanded = changetype<usize>(strip.partner);
  const columns = changetype<M>(0).columns();
  const stretch = stretchOf<M>();
  const sumBytes = panels * rows * SUM_BYTES;
  const hasSpans = job.weights.blocks > <u32>SPAN_BLOCKS;
  if (hasSpans) clear(sums + TO_PAST_SUMS, sumBytes);
  for (let block: u32 = 0; block < job.weights.blocks; block += stretch) {
    if (hasSpans && block % SPAN_BLOCKS === 0) moveSums(sums + TO_PAST_SUMS, sums, sumBytes);
    const blocks = min(stretch, job.weights.blocks - block);
    const x = Operands.address(job, firstRow, block);
    for (let panel: u32 = 0; panel < panels; panel++) {
      if (columns > 1) {
        Panels.open(strip, job, firstPanel + panel, block, blocks, job.group);
        expandIntegers(strip, columns, expanded);
      } else {
        Panels.openTrimmed(strip, job, firstPanel + panel, block, blocks);
        expandFloats(strip, expanded);
        if (job.rounding === Rounding.Bf16) roundExpanded(strip, expanded);
      }
      const panelSums = sums + panel * rows * SUM_BYTES;
      let halved = job.checksPairs !== 0 ? halveLargeBlocks(strip, expanded, EXPANDED_BYTES) : 0;
      addExpanded<M>(job, 0, rows, strip, 0, columns === 1 ? blocks : strip.groups, expanded, x, panelSums);
      for (; halved !== 0; halved &= halved - 1) {
        const first = ctz(halved);
        const rest = expanded + EXPANDED_BYTES + first * BYTE_BLOCK_BYTES;
        addExpanded<M>(job, 0, rows, strip, first, 1, rest, Operands.address(job, firstRow, block + first), panelSums);
      }
    }
  }
  if (hasSpans) moveSums(sums, sums + TO_PAST_SUMS, sumBytes);
}

export function sumExpanded<M extends Multiplier>(
  job: Product,
  firstRow: u32,
  rows: u32,
  firstPanel: u32,
  panels: u32,
  strip: Strip,
): void {
  const together = job.operandBytes <= CACHED_OPERAND_BYTES / rows ? 1 : panels;
  for (let panel: u32 = 0; panel < panels; panel += together) {
    const sums = changetype<usize>(strip) + TO_SUMS + panel * rows * SUM_BYTES;
    sumPanels<M>(job, firstRow, rows, firstPanel + panel, together, sums, strip);
  }
}
