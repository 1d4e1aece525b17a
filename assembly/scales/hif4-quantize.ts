// Choosing the scale and flags of HiF4's units, by the reference's rule or for least squared error.

import { BLOCK, Matrix, ScaleRule } from "../abi";
import { largestMagnitude, Simd } from "../simd";
import { Grid } from "./grid";
import { defaultCode, defaultFlags, HIGHEST_CODE, Hif4, UNIT, UNIT_BYTES, unscaleUnit, wholeUnit } from "./hif4";
import { SEARCH_MARGIN } from "./search";

/** Working memory: a padded unit, a transposed one, and the flags of the last trial. */
export const HIF4_SPARE_BYTES = 2 * UNIT_BYTES + 16;
/** Above the bits of 2^22, errors in the largest value hide all others, and the default saturates it as it should. */
const LARGEST_SEARCHED = (127 + 22) << 23;

class Quads {
  @inline static squaredError(magnitudes: v128, step: v128, reciprocal: v128): v128 {
    const steps = f32x4.pmin(
      f32x4.nearest(f32x4.mul(magnitudes, reciprocal)),
      v128.load32_splat(memory.data<f32>([7])),
    );
    const error = f32x4.sub(f32x4.mul(steps, step), magnitudes);
    return f32x4.mul(error, error);
  }

  /** For four quads, one in each lane of four vectors. */
  @inline static squaredErrors(at: usize, step: v128, reciprocal: v128): v128 {
    const a = Quads.squaredError(v128.load(at), step, reciprocal);
    const b = Quads.squaredError(v128.load(at, 16), step, reciprocal);
    const c = Quads.squaredError(v128.load(at, 32), step, reciprocal);
    return f32x4.add(f32x4.add(a, b), f32x4.add(c, Quads.squaredError(v128.load(at, 48), step, reciprocal)));
  }

  @inline static ofOctets(errors: v128): v128 {
    return f32x4.add(errors, Hif4.partners(errors));
  }
}

function transposeMagnitudes(values: usize, to: usize): void {
  for (const end = values + UNIT_BYTES; values !== end; values += 64, to += 64) {
    const a = Simd.magnitude(v128.load(values));
    const b = Simd.magnitude(v128.load(values, 16));
    Simd.storeTransposed(to, 16, a, b, Simd.magnitude(v128.load(values, 32)), Simd.magnitude(v128.load(values, 48)));
  }
}

/** The least squared error that a scale code allows. The flags that give it are stored after the transposed unit. */
function tryCode(transposed: usize, code: i32): f32 {
  const scale = Hif4.scale(code);
  const twice = i32x4.splat(1 << 23);
  const coarseStep = f32x4.splat(scale);
  const middleStep = i32x4.sub(coarseStep, twice);
  const fineStep = i32x4.sub(middleStep, twice);
  const coarseReciprocal = f32x4.splat(<f32>1 / scale);
  const middleReciprocal = i32x4.add(coarseReciprocal, twice);
  const fineReciprocal = i32x4.add(middleReciprocal, twice);
  let flags: u32 = 0;
  let total = f32x4.splat(0);
  for (let index: u32 = 0; index < 4; index++) {
    const fine = Quads.squaredErrors(transposed + index * 64, fineStep, fineReciprocal);
    const middle = Quads.squaredErrors(transposed + index * 64, middleStep, middleReciprocal);
    const coarse = Quads.squaredErrors(transposed + index * 64, coarseStep, coarseReciprocal);
    const single = f32x4.pmin(fine, middle);
    const doubled = f32x4.pmin(middle, coarse);
    const octetDoubles = f32x4.lt(Quads.ofOctets(doubled), Quads.ofOctets(single));
    const quadDoubles = v128.bitselect(f32x4.lt(coarse, middle), f32x4.lt(middle, fine), octetDoubles);
    flags |= Hif4.flags(index, octetDoubles, quadDoubles);
    total = f32x4.add(total, v128.bitselect(doubled, single, octetDoubles));
  }
  store<u32>(transposed, flags, UNIT_BYTES);
  return Simd.sumOfFloats(total);
}

/** The best cell. The codes tried are bounded as in search.ts; four of them double the scale. */
function searchUnit(values: usize, largest: f32, byDefault: i32, transposed: usize): u32 {
  transposeMagnitudes(values, transposed);
  let least = tryCode(transposed, byDefault) * SEARCH_MARGIN;
  let best = byDefault | load<u32>(transposed, UNIT_BYTES);
  for (let code = min(byDefault + 4, HIGHEST_CODE); code >= 0; code--) {
    const clipped = max<f32>(largest - 7 * Hif4.scale(code), 0);
    if (clipped * clipped >= least) break;
    if (code === byDefault) continue;
    const error = tryCode(transposed, code);
    if (error >= least) continue;
    least = error;
    best = code | load<u32>(transposed, UNIT_BYTES);
  }
  return best;
}

/** Fills the cells of `count` blocks, which must be whole units or end a row, and writes them in the elements' range. */
export function unscaleUnits(
  matrix: Matrix,
  rule: ScaleRule,
  isExact: bool,
  first: u32,
  count: u32,
  values: usize,
  spare: usize,
  to: usize,
): void {
  let block = first % matrix.blocks;
  for (let at = Grid.row(matrix, first / matrix.blocks) + (block >> 1) * 4; count > 0; at += 4) {
    const blocks = min<u32>(UNIT / BLOCK, matrix.blocks - block);
    const unit = wholeUnit(values, blocks, spare);
    const largest = largestMagnitude(unit, UNIT);
    let cell = defaultCode(largest);
    let reciprocal = Hif4.roundToBf16(<f32>1 / Hif4.scale(cell));
    if (rule === ScaleRule.search && largest < LARGEST_SEARCHED) {
      cell = searchUnit(unit, reinterpret<f32>(largest), cell, spare + UNIT_BYTES);
      reciprocal = <f32>1 / Hif4.scale(cell & 0xff);
    } else {
      cell |= defaultFlags(unit, reciprocal);
    }
    store<u32>(at, cell);
    unscaleUnit(!isExact, unit, blocks, cell, isExact ? <f32>1 / Hif4.scale(cell & 0xff) : reciprocal, to);
    block = block + blocks === matrix.blocks ? 0 : block + blocks;
    count -= blocks;
    values += blocks * BLOCK * 4;
    to += blocks * BLOCK * 4;
  }
}
