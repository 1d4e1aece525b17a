// HiF8's power of two of least squared error, for each cell of a grid.
//
// A scale decides only how many mantissa bits each binade keeps. So one pass sums each binade's error at every
// precision, and the candidates are scored from those sums. They put the top binade at 2^3 to 2^15: lower is no finer
// for any value, and higher clips the largest by half.

import { SEARCH_SUM_BYTES } from "../abi";
import { clear, Simd } from "../simd";
import { Segment } from "./grid";
import { SEARCH_MARGIN } from "./search";

const LOWEST_TOP = 3;
const CANDIDATES = SEARCH_SUM_BYTES / 8;
/** Binades this far below the top, or further, become zero under every candidate. */
const DEPTHS = 39;
/** A binade's eight sums: rounded to 3, 2, 1 and 0 bits; then down, up, and to zero. */
const BIN_BYTES = 32;
export const HISTOGRAM_BYTES = (DEPTHS + 1) * BIN_BYTES;

/** Which of those applies to a binade at 2^15, 2^14 and so on down. */
const TREATMENTS = memory.data<u8>([
  4, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 5,
  6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6,
]);
const CARRIES = memory.data<u32>([1 << 19, 1 << 20, 1 << 21, 1 << 22, 0, 1 << 23, 0, 0], 16);
const MASKS = memory.data<i32>([-1 << 20, -1 << 21, -1 << 22, -1 << 23, -1 << 23, -1 << 23, 0, 0], 16);

class Bin {
  /** Four of a value's squared errors. `top` is the power of two that `relative` is the value over. */
  @inline static errors(part: u32, relative: v128, magnitude: v128, top: v128, norm: v128): v128 {
    const rounded = v128.and(i32x4.add(relative, v128.load(CARRIES + part)), v128.load(MASKS + part));
    const error = f32x4.mul(f32x4.sub(f32x4.mul(rounded, top), magnitude), norm);
    return f32x4.mul(error, error);
  }
}

/** Returns the greatest depth that matters. */
function fillHistogram(histogram: usize, values: usize, end: usize, topPower: f32): i32 {
  const top = f32x4.splat(topPower);
  const norm = f32x4.splat(<f32>1 / max(topPower, f32.MIN_NORMAL_VALUE));
  let deepest = 0;
  for (; values !== end; values += 4) {
    const magnitude = Simd.magnitude(v128.load32_splat(values));
    const relative = f32x4.div(magnitude, top);
    const depth = min(127 - (i32x4.extract_lane(relative, 0) >> 23), DEPTHS);
    deepest = max(deepest, select(depth, 0, depth < DEPTHS));
    const bin = histogram + depth * BIN_BYTES;
    const rounded = Bin.errors(0, relative, magnitude, top, norm);
    // The finest error is left out, so that a large value's does not hide the small ones'. It is infinite, and 1 stands
    // in for it, if the value rounds up to 2^128.
    const finest = f32x4.pmin(i32x4.shuffle(rounded, rounded, 0, 0, 0, 0), f32x4.splat(1));
    v128.store(bin, f32x4.add(v128.load(bin), f32x4.sub(rounded, finest)));
    v128.store(
      bin,
      f32x4.add(v128.load(bin, 16), f32x4.sub(Bin.errors(16, relative, magnitude, top, norm), finest)),
      16,
    );
  }
  return deepest;
}

function bestScale(sums: usize, topPower: f32): f32 {
  let best: f32 = 0;
  let least = f64.POSITIVE_INFINITY;
  for (let candidate = 0; candidate < CANDIDATES; candidate++) {
    const scale = topPower / <f32>(1 << (LOWEST_TOP + candidate));
    // The plain cast wins a near tie, so that the search is never worse than it.
    const sum = load<f64>(sums + candidate * 8);
    const error = scale === 1 && sum > 0 ? sum * SEARCH_MARGIN : sum;
    if (scale === 0 || !(error < least)) continue;
    best = scale;
    least = error;
  }
  return max(best, f32.MIN_VALUE);
}

/**
 * Given a matrix's segments in order, on one thread, turns the power of two that `ChooseCells` left in each cell into
 * its scale. The argument is the sums of the open cells. A histogram follows the segment.
 */
export class SearchCells {
  @inline visit(segment: Segment, values: usize, openCells: usize): void {
    const topPower = load<f32>(segment.cell);
    if (topPower === 0 && segment.endsCell) store<f32>(segment.cell, 1);
    if (!(topPower > 0)) return;
    const histogram = changetype<usize>(segment) + offsetof<Segment>();
    const sums = openCells + (segment.matrix.cellRows === 1 ? 0 : segment.cellColumn * SEARCH_SUM_BYTES);
    clear(histogram, HISTOGRAM_BYTES);
    const deepest = fillHistogram(histogram, values + segment.begin, values + segment.end, topPower);
    for (let candidate = 0; candidate < CANDIDATES; candidate++) {
      const treatments = TREATMENTS + (CANDIDATES - 1 - candidate);
      let sum: f32 = 0;
      for (let depth = deepest; depth >= 0; depth--) {
        sum += load<f32>(histogram + depth * BIN_BYTES + load<u8>(treatments + depth) * 4);
      }
      store<f64>(sums + candidate * 8, (segment.beginsCell ? 0 : load<f64>(sums + candidate * 8)) + sum);
    }
    if (segment.endsCell) store<f32>(segment.cell, bestScale(sums, topPower));
  }
}
