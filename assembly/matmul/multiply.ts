// One tile of a product: some rows of X times some panels of W.

import { Arithmetic, BLOCK, MAX_TILE_SUMS, Matrix, PANEL, Product, Rounding, SPAN_BLOCKS } from "../abi";
import { Format } from "../formats/format";
import { Bf16, clear, copy, Simd } from "../simd";
import { expandFloats, expandIntegers } from "./expand";
import { BytePairs, Bytes, Floats, Multiplier, Shorts } from "./multipliers";
import { oneRowFloats } from "./one-row-floats";
import { oneRowIntegers } from "./one-row-integers";
import { INTERLEAVED, Operands, RowReport } from "./operands";
import { expandedRows, storedRows } from "./several-rows";

/** Scratch memory holds the expanded weights, then the sums as [panel][operand row][8], then those of past spans. */
const EXPANDED_BYTES: u32 = 16384;
const SUM_BYTES: u32 = PANEL * 4;
const TO_PAST_SUMS: u32 = MAX_TILE_SUMS * SUM_BYTES;
/** Steps to expand at a time: about 8 KB, which leaves the first-level cache room for operands. */
const EXPANDED_STEPS: u32 = 256;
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
}

function sumDirectly<F extends Format, M extends Multiplier>(
  job: Product,
  firstRow: u32,
  rows: u32,
  firstPanel: u32,
  panels: u32,
  sums: usize,
): void {
  const columns = changetype<M>(0).columns();
  const isPaired = columns > 1 && !Operands.isInterleaved(job);
  const turns = isPaired ? (panels + 1) / 2 : panels;
  for (let turn: u32 = 0; turn < turns; turn++) {
    const matrix = Panels.matrix(job, firstPanel + turn);
    const tile = Panels.tile(job, firstPanel + turn);
    for (let row: u32 = 0; row < rows; row += Operands.isInterleaved(job) ? INTERLEAVED : 1) {
      const x = job.operands + (firstRow + row) * job.operandBytes;
      const rowSums = sums + (turn * rows + row) * SUM_BYTES;
      if (changetype<M>(0).columns() === 1) {
        oneRowFloats<F>(job.rounding === Rounding.Bf16, matrix, tile, matrix.blocks, x, rowSums);
      } else if (changetype<M>(0).columns() === 4 && !isPaired) {
        storedRows<F, M>(rows - row, job.group, matrix, tile, x, rowSums);
      } else {
        // Partners come from the two halves of the range. A panel without one is done twice, once into spare sums.
        const other = firstPanel + (turn + turns < panels ? turn + turns : turn);
        const otherSums = rowSums + turns * SUM_BYTES;
        oneRowIntegers<F, M>(
          job.group,
          matrix,
          tile,
          Panels.matrix(job, other),
          Panels.tile(job, other),
          x,
          rowSums,
          otherSums,
        );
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

/** `panels` take turns over each stretch of K, so that the operands for it are read from cache. */
function sumExpanded<F extends Format, M extends Multiplier>(
  job: Product,
  firstRow: u32,
  rows: u32,
  firstPanel: u32,
  panels: u32,
  sums: usize,
  expanded: usize,
): void {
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
      const matrix = Panels.matrix(job, firstPanel + panel);
      const tile = Panels.tile(job, firstPanel + panel) + block;
      if (columns === 1) expandFloats<F>(job.rounding === Rounding.Bf16, matrix, tile, blocks, expanded);
      else expandIntegers<F, M>(job.group, matrix, tile, blocks, expanded);
      for (let row: u32 = 0; row < rows; row += INTERLEAVED) {
        const rowSums = sums + (panel * rows + row) * SUM_BYTES;
        expandedRows<M>(rows - row, job.group, blocks, expanded, x + row * job.operandBytes, rowSums);
      }
    }
  }
  if (hasSpans) moveSums(sums, sums + TO_PAST_SUMS, sumBytes);
}

function sum<F extends Format, M extends Multiplier>(
  job: Product,
  firstRow: u32,
  rows: u32,
  firstPanel: u32,
  panels: u32,
  scratch: usize,
): void {
  const sums = scratch + EXPANDED_BYTES;
  if (job.direct !== 0) {
    sumDirectly<F, M>(job, firstRow, rows, firstPanel, panels, sums);
    return;
  }
  const together = job.operandBytes <= CACHED_OPERAND_BYTES / rows ? 1 : panels;
  for (let panel: u32 = 0; panel < panels; panel += together) {
    sumExpanded<F, M>(job, firstRow, rows, firstPanel + panel, together, sums + panel * rows * SUM_BYTES, scratch);
  }
}

function addOutliers<F extends Format>(job: Product, report: RowReport, panel: u32, sums: usize): void {
  for (let index: u32 = 0; index < report.outliers; index++) {
    const outlier = report.outlier(index);
    oneRowFloats<F>(
      false,
      Panels.matrix(job, panel),
      Panels.tile(job, panel) + load<u32>(outlier),
      1,
      outlier + 4,
      sums,
    );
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

export class Multiply {
  run<F extends Format>(job: Product, tile: u32, scratch: usize): void {
    const firstPanel = tileStart(job, tile % job.tilesAcross);
    const panels = tileStart(job, (tile % job.tilesAcross) + 1) - firstPanel;
    if (panels === 0) return;
    const first = (tile / job.tilesAcross) * job.tileRows;
    const count = min(job.tileRows, job.count - first);
    const firstRow = first * job.planes;
    const rows = count * job.planes;
    const sums = scratch + EXPANDED_BYTES;
    const stride = rows * SUM_BYTES;

    clear(sums, panels * stride + SUM_BYTES);
    if (job.arithmetic === Arithmetic.Floats) sum<F, Floats>(job, firstRow, rows, firstPanel, panels, scratch);
    if (job.arithmetic === Arithmetic.Shorts) sum<F, Shorts>(job, firstRow, rows, firstPanel, panels, scratch);
    if (ASC_FEATURE_RELAXED_SIMD) {
      if (job.arithmetic === Arithmetic.Bytes) sum<F, Bytes>(job, firstRow, rows, firstPanel, panels, scratch);
      if (job.arithmetic === Arithmetic.BytePairs) sum<F, BytePairs>(job, firstRow, rows, firstPanel, panels, scratch);
    }

    for (let index: u32 = 0; index < count; index++) {
      const report = RowReport.of(job, first + index);
      const rowSums = sums + index * job.planes * SUM_BYTES;
      for (let panel: u32 = 0; report.outliers > 0 && panel < panels; panel++) {
        addOutliers<F>(job, report, firstPanel + panel, rowSums + panel * stride);
      }
      writeRow(job, first + index, firstPanel, panels, rowSums, stride);
    }
  }
}
