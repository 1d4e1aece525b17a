// One tile of a product: some rows of X times some panels of W.

import { Arithmetic, BLOCK, Care, MAX_TILE_SUMS, Matrix, PANEL, Product, Rounding, Scaling, SPAN_BLOCKS } from "../abi";
import { Bf16, clear, copy, Simd } from "../simd";
import { Need, roundExpanded, roundingNeed } from "./bf16-weights";
import { COLUMN_BYTES, expandFloats, sumFloats, sumRoundedFloats } from "./floats";
import { expandIntegers } from "./integers";
import { BytePairs, Bytes, Floats, Multiplier, Shorts } from "./multipliers";
import { oneRowIntegers } from "./one-row-integers";
import { INTERLEAVED, Operands, RowReport } from "./operands";
import { BYTE_BLOCK_BYTES, halveLargeBlocks } from "./pairs";
import { expandedRows, storedRows } from "./several-rows";
import { needsNoStaging, openStrip, openUnstagedStrip } from "./stage";
import { STRIP_BLOCKS, STRIP_BYTES, Strip } from "./strip";

/**
 * Scratch memory holds two strips, or one and its expanded weights. Then come the sums as [panel][operand row][8], and
 * those of past spans.
 */
const TO_SUMS: u32 = 2 * STRIP_BYTES;
const SUM_BYTES: u32 = PANEL * 4;
const TO_PAST_SUMS: u32 = MAX_TILE_SUMS * SUM_BYTES;
/** Steps to expand at a time: about 8 KB, which leaves the first-level cache room for operands. */
const EXPANDED_STEPS: u32 = 256;
const EXPANDED_BYTES: u32 = EXPANDED_STEPS * 32;
/** Operands up to this size stay in the second-level cache while the weights stream past in memory order. */
const CACHED_OPERAND_BYTES: u32 = 262144;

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
  static open(strip: Strip, job: Product, panel: u32, block: u32, blocks: u32, group: u32): void {
    strip.care = job.care;
    openStrip(strip, Panels.matrix(job, panel), Panels.tile(job, panel) + block, blocks, group);
  }

  /** The same for the direct kernels of integers, with as many blocks as can be taken at once. */
  static openDirect(strip: Strip, job: Product, panel: u32, block: u32): void {
    const left = job.weights.blocks - block;
    if (needsNoStaging(job.weights, job.group))
      openUnstagedStrip(strip, Panels.matrix(job, panel), Panels.tile(job, panel) + block, left);
    else Panels.open(strip, job, panel, block, min(STRIP_BLOCKS, left), job.group);
  }
}

function sumFloatsDirectly(job: Product, firstRow: u32, rows: u32, firstPanel: u32, panels: u32, strip: Strip): void {
  const weights = job.weights;
  const stretch = weights.scaling === Scaling.none ? weights.blocks : STRIP_BLOCKS;
  for (let panel: u32 = 0; panel < panels; panel++) {
    for (let block: u32 = 0; block < weights.blocks; block += stretch) {
      Panels.open(strip, job, firstPanel + panel, block, min(stretch, weights.blocks - block), weights.group);
      const need = job.rounding === Rounding.Bf16 ? roundingNeed(strip) : Need.Nothing;
      if (need === Need.Anything) strip.care = Care.Full;
      for (let row: u32 = 0; row < rows; row++) {
        const x = Operands.address(job, firstRow + row, block);
        const sums = changetype<usize>(strip) + TO_SUMS + (panel * rows + row) * SUM_BYTES;
        strip.xScale = RowReport.of(job, firstRow + row).xScale;
        if (need !== Need.Nothing) sumRoundedFloats(strip, x, sums);
        else sumFloats(strip, job.lifts !== 0 ? x + Operands.toLifted(job) : x, sums);
      }
    }
  }
}

/** Partners come from the two halves of the range. A panel without one is done twice, once into spare sums. */
function sumOneRow<M extends Multiplier>(job: Product, firstPanel: u32, panels: u32, strip: Strip): void {
  const turns = (panels + 1) / 2;
  for (let turn: u32 = 0; turn < turns; turn++) {
    const panel = firstPanel + turn;
    const other = turn + turns < panels ? panel + turns : panel;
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

/** Adds one array of sums to another, and zeroes the first. */
function moveSums(to: usize, from: usize, bytes: u32): void {
  for (const end = from + bytes; from !== end; from += 16, to += 16) {
    v128.store(to, f32x4.add(v128.load(to), v128.load(from)));
    v128.store(from, f32x4.splat(0));
  }
}

function addExpanded<M extends Multiplier>(
  job: Product,
  rows: u32,
  strip: Strip,
  first: u32,
  groups: u32,
  w: usize,
  x: usize,
  sums: usize,
): void {
  for (let row: u32 = 0; row < rows; row += INTERLEAVED) {
    expandedRows<M>(rows - row, strip, first, groups, w, x + row * job.operandBytes, sums + row * SUM_BYTES);
  }
}

/** `panels` take turns over each stretch of K, so that the operands for it are read from cache. */
function sumExpanded<M extends Multiplier>(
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
  const stretch = (EXPANDED_STEPS * columns) / BLOCK;
  const sumBytes = panels * rows * SUM_BYTES;
  const hasSpans = job.weights.blocks > <u32>SPAN_BLOCKS;
  if (hasSpans) clear(sums + TO_PAST_SUMS, sumBytes);
  for (let block: u32 = 0; block < job.weights.blocks; block += stretch) {
    if (hasSpans && block % SPAN_BLOCKS === 0) moveSums(sums + TO_PAST_SUMS, sums, sumBytes);
    const blocks = min(stretch, job.weights.blocks - block);
    const x = Operands.address(job, firstRow, block);
    for (let panel: u32 = 0; panel < panels; panel++) {
      Panels.open(strip, job, firstPanel + panel, block, blocks, columns === 1 ? job.weights.group : job.group);
      if (columns > 1) {
        expandIntegers(strip, columns, expanded);
      } else {
        expandFloats(strip, expanded);
        if (job.rounding === Rounding.Bf16) roundExpanded(strip, expanded);
      }
      const panelSums = sums + panel * rows * SUM_BYTES;
      let halved = job.checksPairs !== 0 ? halveLargeBlocks(strip, expanded, EXPANDED_BYTES) : 0;
      addExpanded<M>(job, rows, strip, 0, columns === 1 ? blocks : strip.groups, expanded, x, panelSums);
      for (; halved !== 0; halved &= halved - 1) {
        const first = ctz(halved);
        const rest = expanded + EXPANDED_BYTES + first * BYTE_BLOCK_BYTES;
        addExpanded<M>(job, rows, strip, first, 1, rest, Operands.address(job, firstRow, block + first), panelSums);
      }
    }
  }
  if (hasSpans) moveSums(sums, sums + TO_PAST_SUMS, sumBytes);
}

function sum<M extends Multiplier>(
  job: Product,
  firstRow: u32,
  rows: u32,
  firstPanel: u32,
  panels: u32,
  strip: Strip,
): void {
  if (job.direct !== 0) {
    if (changetype<M>(0).columns() === 1) sumFloatsDirectly(job, firstRow, rows, firstPanel, panels, strip);
    else if (!Operands.isInterleaved(job)) sumOneRow<M>(job, firstPanel, panels, strip);
    else if (changetype<M>(0).columns() === 4) sumStored<M>(job, firstRow, rows, firstPanel, panels, strip);
    return;
  }
  const together = job.operandBytes <= CACHED_OPERAND_BYTES / rows ? 1 : panels;
  for (let panel: u32 = 0; panel < panels; panel += together) {
    const sums = changetype<usize>(strip) + TO_SUMS + panel * rows * SUM_BYTES;
    sumExpanded<M>(job, firstRow, rows, firstPanel + panel, together, sums, strip);
  }
}

function addOutliers(job: Product, report: RowReport, panel: u32, sums: usize, strip: Strip): void {
  const expanded = changetype<usize>(strip.partner);
  for (let index: u32 = 0; index < report.outliers; index++) {
    const outlier = report.outlier(index);
    Panels.open(strip, job, panel, load<u32>(outlier), 1, job.weights.group);
    expandFloats(strip, expanded);
    let a = v128.load(sums);
    let b = v128.load(sums, 16);
    for (let column: u32 = 0; column < <u32>BLOCK; column++) {
      const x = v128.load32_splat(outlier + column * 4, 4);
      a = Simd.madd(v128.load(expanded + column * COLUMN_BYTES), x, a);
      b = Simd.madd(v128.load(expanded + column * COLUMN_BYTES, 16), x, b);
    }
    v128.store(sums, a);
    v128.store(sums, b, 16);
  }
}

/** Writes one row's share of Y. Its sums for each panel are `stride` bytes apart. */
function writeRow(job: Product, index: u32, firstPanel: u32, panels: u32, sums: usize, stride: u32): void {
  const valueBytes = job.y.blockBytes / BLOCK;
  const rowStart = job.y.origin + load<u32>(job.rowList + index * 4) * job.y.rowBytes;
  const rowEnd = rowStart + job.y.rowBytes;
  const bias = job.bias;
  const planes = job.planes;
  for (let column = firstPanel * PANEL; panels > 0; panels--, column += PANEL, sums += stride) {
    let a = v128.load(sums);
    let b = v128.load(sums, 16);
    if (planes > 1) {
      a = f32x4.add(a, v128.load(sums, 32));
      b = f32x4.add(b, v128.load(sums, 48));
    }
    if (bias !== 0) {
      a = f32x4.add(a, v128.load(bias + column * 4));
      b = f32x4.add(b, v128.load(bias + column * 4, 16));
    }
    const y = rowStart + column * valueBytes;
    const to = y + PANEL * valueBytes <= rowEnd ? y : sums;
    if (valueBytes === 4) {
      v128.store(to, Simd.canonical(a));
      v128.store(to, Simd.canonical(b), 16);
    } else {
      v128.store(to, Bf16.narrow(a, b));
    }
    if (to !== y) copy(y, to, rowEnd - y);
  }
}

/**
 * The first panel of a tile. Tiles shrink steadily from twice the average to nothing: early ones read long runs of
 * memory, and late ones let the threads finish together. They hold whole pairs of panels.
 */
function tileStart(job: Product, tile: u32): u32 {
  const pairs = <u64>(Panels.count(job) + 1) / 2;
  const tiles = <u64>job.tilesAcross;
  const left = tiles - tile;
  return min(Panels.count(job), 2 * <u32>(pairs - (pairs * left * left) / (tiles * tiles)));
}

export function multiply(job: Product, tile: u32, scratch: usize): void {
  const firstPanel = tileStart(job, tile % job.tilesAcross);
  const panels = tileStart(job, (tile % job.tilesAcross) + 1) - firstPanel;
  if (panels === 0) return;
  const first = (tile / job.tilesAcross) * job.tileRows;
  const count = min(job.tileRows, job.count - first);
  const firstRow = first * job.planes;
  const rows = count * job.planes;
  const strip = changetype<Strip>(scratch);
  const sums = scratch + TO_SUMS;
  const stride = rows * SUM_BYTES;

  clear(sums, panels * stride + SUM_BYTES);
  if (job.arithmetic === Arithmetic.Floats) sum<Floats>(job, firstRow, rows, firstPanel, panels, strip);
  if (job.arithmetic === Arithmetic.Shorts) sum<Shorts>(job, firstRow, rows, firstPanel, panels, strip);
  if (ASC_FEATURE_RELAXED_SIMD) {
    if (job.arithmetic === Arithmetic.Bytes) sum<Bytes>(job, firstRow, rows, firstPanel, panels, strip);
    if (job.arithmetic === Arithmetic.BytePairs) sum<BytePairs>(job, firstRow, rows, firstPanel, panels, strip);
  }

  for (let index: u32 = 0; index < count; index++) {
    const report = RowReport.of(job, first + index);
    const rowSums = sums + index * job.planes * SUM_BYTES;
    for (let panel: u32 = 0; report.outliers > 0 && panel < panels; panel++) {
      addOutliers(job, report, firstPanel + panel, rowSums + panel * stride, strip);
    }
    writeRow(job, first + index, firstPanel, panels, rowSums, stride);
  }
}
