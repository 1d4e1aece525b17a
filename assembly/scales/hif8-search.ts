// HiF8's power of two of least squared error, for each cell of a grid.
//
// A scale decides only how each binade is rounded. So one pass sums each binade's error under every treatment that it
// may get, and the candidates are scored from those sums. They put the top binade at 2^3 to 2^15: lower is no finer for
// any value, and higher clips the largest by half.

import { SEARCH_SUM_BYTES } from "../abi";
import { clear, Simd } from "../simd";
import { Segment } from "./grid";
import { SEARCH_MARGIN } from "./search";

const LOWEST_TOP = 3;
const CANDIDATES = SEARCH_SUM_BYTES / 8;
/** Binades this far below the top, or further, become zero under every candidate. */
const DEPTHS = 39;
export const HISTOGRAM_BYTES = (DEPTHS + 1) * 16;

/** The treatments: down to a power of two; to nearest with 3, 2, 1 and 0 mantissa bits; up; and to zero. */
const CARRIES = memory.data<u32>([0, 1 << 19, 1 << 20, 1 << 21, 1 << 22, 1 << 23, 0]);
const MASKS = memory.data<i32>([-1 << 23, -1 << 20, -1 << 21, -1 << 22, -1 << 23, -1 << 23, 0]);
/** That of a binade at 2^15, 2^14 and so on down. */
const TREATMENTS = memory.data<u8>([
  0, 3, 3, 3, 3, 3, 3, 3, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 5,
  6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6,
]);

class Binade {
  /** It can get only four treatments, which follow one another from this one. */
  @inline static firstTreatment(depth: i32): i32 {
    return 2 * <i32>(depth >= 19) + <i32>(depth >= 26);
  }
}

/** Sums each binade's squared errors, relative to the top's power of two. Returns the greatest depth that matters. */
function fillHistogram(histogram: usize, values: usize, end: usize, topPower: f32): i32 {
  const top = f32x4.splat(topPower);
  const normal = max(topPower, f32.MIN_NORMAL_VALUE);
  const norm = f32x4.splat(<f32>1 / normal);
  const rest = f32x4.splat(normal / topPower);
  const one = f32x4.splat(1);
  let deepest = 0;
  for (; values !== end; values += 4) {
    const magnitude = Simd.magnitude(v128.load32_splat(values));
    const relative = f32x4.mul(f32x4.mul(magnitude, norm), rest);
    const depth = min(127 - (i32x4.extract_lane(relative, 0) >> 23), DEPTHS);
    deepest = max(deepest, select(depth, 0, depth < DEPTHS));
    const first = Binade.firstTreatment(depth) * 4;
    const rounded = v128.and(i32x4.add(relative, v128.load(CARRIES + first)), v128.load(MASKS + first));
    const errors = f32x4.mul(f32x4.sub(f32x4.mul(rounded, top), magnitude), norm);
    const squares = f32x4.mul(errors, errors);
    // One treatment's error is taken from them all, so that a large value's does not hide the small ones'. It is
    // infinite, and 1 stands in for it, if the value rounds up to 2^128.
    const excess = f32x4.sub(squares, f32x4.pmin(i32x4.shuffle(squares, squares, 1, 1, 1, 1), one));
    v128.store(histogram + depth * 16, f32x4.add(v128.load(histogram + depth * 16), excess));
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
        sum += load<f32>(histogram + depth * 16 + (load<u8>(treatments + depth) - Binade.firstTreatment(depth)) * 4);
      }
      store<f64>(sums + candidate * 8, (segment.beginsCell ? 0 : load<f64>(sums + candidate * 8)) + sum);
    }
    if (segment.endsCell) store<f32>(segment.cell, bestScale(sums, topPower));
  }
}
