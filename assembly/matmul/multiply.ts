// One tile of a product: some rows of X times some panels of W.

import { Arithmetic, BLOCK, Product } from "../abi";
import { clear, Simd } from "../simd";
import { sumDirectly } from "./direct";
import { sumExpanded } from "./expanded";
import { COLUMN_BYTES, expandFloats } from "./floats";
import { BytePairs, Bytes, Floats, Multiplier, Shorts } from "./multipliers";
import { RowReport } from "./operands";
import { Panels, SUM_BYTES, TO_SUMS } from "./panels";
import { writeRow } from "./results";
import { Strip } from "./strip";

function sum<M extends Multiplier>(
  job: Product,
  firstRow: u32,
  rows: u32,
  firstPanel: u32,
  panels: u32,
  strip: Strip,
): void {
  if (job.direct !== 0) sumDirectly<M>(job, firstRow, rows, firstPanel, panels, strip);
  else sumExpanded<M>(job, firstRow, rows, firstPanel, panels, strip);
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

  clear(sums, (panels + 1) * stride);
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
