// What keeps 16-bit activations within the "auto" bound.
//
// Rounding is dithered, so whatever x is, its errors are independent, have mean zero, and each lies in a range of one
// step. With c[k] the squared norm of weight column k, the squared error of an output row is then on average under a
// quarter of the risk, Σ c[k] · step[k]². The contract allows 2^-18 of the signal, Σ c[k] · x[k]². Blocks are set aside
// until the risk is a sixteenth of that. Stored norms are up to half too small, which leaves a margin of 5.6 standard
// deviations in the worst case, that of weights of rank one.

import { BLOCK, NORM_BLOCKS, Product } from "../abi";
import { Bf16, clear, Simd } from "../simd";
import { COLUMN_BYTES, expandFloats } from "./floats";
import { Panels } from "./panels";
import { STRIP_BYTES, Strip } from "./strip";

/** 2^-22 */
const ALLOWED_RISK: f32 = 2.3841858e-7;
/** Below this, terms of the signal or of the risk may have underflowed. */
const SMALLEST_SIGNAL: f32 = 1e-24;

/** Stores the exponent field of each column's squared norm. */
export function measureColumns(job: Product, tile: u32, scratch: usize): void {
  const firstBlock = tile * job.normBlocks;
  const blocks = min(job.normBlocks, job.weights.blocks - firstBlock);
  const strip = changetype<Strip>(scratch);
  const expanded = scratch + STRIP_BYTES;
  const squares = expanded + NORM_BLOCKS * BLOCK * COLUMN_BYTES;
  clear(squares, blocks * BLOCK * 16);
  for (let panel: u32 = 0; panel < Panels.count(job); panel++) {
    Panels.open(strip, job, panel, firstBlock, blocks, job.weights.group);
    expandFloats(strip, expanded);
    addSquares(squares, expanded, blocks * BLOCK);
  }
  for (let column: u32 = 0; column < blocks * BLOCK; column++) {
    const norm = Simd.sumOfFloats(v128.load(squares + column * 16));
    store<u8>(job.columnNorms + firstBlock * BLOCK + column, reinterpret<u32>(norm) >> 23);
  }
}

/** Unfused, so that both builds store the same norms. */
function addSquares(squares: usize, expanded: usize, columns: u32): void {
  for (const end = squares + columns * 16; squares !== end; squares += 16, expanded += 32) {
    const a = v128.load(expanded);
    const b = v128.load(expanded, 16);
    v128.store(squares, f32x4.add(v128.load(squares), f32x4.add(f32x4.mul(a, a), f32x4.mul(b, b))));
  }
}

/** Stores the risk of each of `count` blocks, and returns their signal. */
export function assessBlocks(norms: usize, values: usize, steps: usize, count: u32, risks: usize): f32 {
  let signal = f32x4.splat(0);
  for (; count > 0; count--, steps += 4, risks += 4) {
    // Starts above zero to cover columns whose squares underflowed.
    let weight = f32x4.splat(8 * f32.MIN_NORMAL_VALUE);
    let blockSignal = f32x4.splat(0);
    for (const end = norms + BLOCK; norms !== end; norms += 8, values += 32) {
      const exponents = i16x8.shl(v128.load8x8_u(norms), 7);
      const normsA = Bf16.widen(exponents, 0);
      const normsB = Bf16.widen(exponents, 1);
      const a = v128.load(values);
      const b = v128.load(values, 16);
      weight = f32x4.add(weight, f32x4.add(normsA, normsB));
      blockSignal = f32x4.add(
        blockSignal,
        f32x4.add(f32x4.mul(f32x4.mul(a, normsA), a), f32x4.mul(f32x4.mul(b, normsB), b)),
      );
    }
    const step = load<f32>(steps);
    store<f32>(risks, Simd.sumOfFloats(weight) * step * step);
    signal = f32x4.add(signal, blockSignal);
  }
  return Simd.sumOfFloats(signal);
}

/** The risk above which a block must be set aside, or NaN if that would be more than `maxOutliers` of them. */
export function riskLimit(risks: usize, blocks: u32, signal: f32, maxOutliers: u32): f32 {
  if (!(signal >= SMALLEST_SIGNAL && isFinite(signal))) return f32.NaN;
  const allowed = signal * ALLOWED_RISK;
  for (let limit = allowed; limit > 0; limit *= 0.5) {
    let remaining: f32 = 0;
    let outliers: u32 = 0;
    for (let block: u32 = 0; block < blocks; block++) {
      const risk = load<f32>(risks + block * 4);
      if (risk <= limit) remaining += risk;
      else outliers++;
    }
    if (outliers > maxOutliers) return f32.NaN;
    if (remaining <= allowed) return limit;
  }
  return f32.NaN;
}
