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
/** With room for two vectors after it. */
export const HISTOGRAM_BYTES = (DEPTHS + 3) * 16;

/** The treatments: down to a power of two; to nearest with 3, 2, 1 and 0 mantissa bits; up; and to zero. */
const CARRIES = memory.data<u32>([0, 1 << 19, 1 << 20, 1 << 21, 1 << 22, 1 << 23, 0]);
const MASKS = memory.data<i32>([-1 << 23, -1 << 20, -1 << 21, -1 << 22, -1 << 23, -1 << 23, 0]);
/** That of a binade at 2^15, 2^14 and so on down. */
const TREATMENTS = memory.data<u8>([
  0, 3, 3, 3, 3, 3, 3, 3, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 5,
  6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6,
]);

/** A binade can get only four treatments, which follow one another from this one. By depth. */
const FIRST_TREATMENTS = memory.data<u8>([
  0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3,
  3,
]);

class Binade {
  /** Adds the errors of the relative magnitude at `at`, whose depth is 16 bytes on. */
  @inline static add(histogram: usize, at: usize, ceiling: v128): void {
    const relative = v128.load32_splat(at);
    const depth = load<i32>(at, 16);
    const first = <u32>load<u8>(FIRST_TREATMENTS + depth) * 4;
    const rounded = v128.and(i32x4.add(relative, v128.load(CARRIES + first)), v128.load(MASKS + first));
    const errors = f32x4.sub(rounded, relative);
    const squares = f32x4.mul(errors, errors);
    // One treatment's error is taken from them all, so that a large value's does not hide the small ones'.
    const excess = f32x4.sub(squares, i32x4.shuffle(squares, squares, 1, 1, 1, 1));
    v128.store(
      histogram + depth * 16,
      v128.or(f32x4.add(v128.load(histogram + depth * 16), excess), f32x4.ge(rounded, ceiling)),
    );
  }
}

/** Sums each binade's squared errors, relative to the top's power of two. Returns the greatest depth that matters. */
function fillHistogram(histogram: usize, values: usize, end: usize, topPower: f32): i32 {
  // A treatment that rounds anything up to 2^128 gets a sum of NaN, and its candidates are passed over.
  const ceiling = f32x4.splat(isFinite(topPower * 2) ? 4 : 2);
  const normal = max(topPower, f32.MIN_NORMAL_VALUE);
  const norm = f32x4.splat(<f32>1 / normal);
  const rest = f32x4.splat(normal / topPower);
  let deepest = i32x4.splat(0);
  const spare = histogram + (DEPTHS + 1) * 16;
  for (; values < end; values += 16) {
    const magnitudes = v128.and(Simd.magnitude(v128.load(values)), Segment.firstLanes(<u32>(end - values)));
    const relative = f32x4.mul(f32x4.mul(magnitudes, norm), rest);
    const depths = i32x4.min_s(i32x4.sub(i32x4.splat(127), i32x4.shr_u(relative, 23)), i32x4.splat(DEPTHS));
    deepest = i32x4.max_s(deepest, v128.and(depths, i32x4.lt_s(depths, i32x4.splat(DEPTHS))));
    v128.store(spare, relative);
    v128.store(spare, depths, 16);
    Binade.add(histogram, spare, ceiling);
    Binade.add(histogram, spare + 4, ceiling);
    Binade.add(histogram, spare + 8, ceiling);
    Binade.add(histogram, spare + 12, ceiling);
  }
  return i32x4.extract_lane(Simd.maxOfLanes(deepest), 0);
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
 * Given each cell's segments in order, turns the power of two that `ChooseCells` left in each cell into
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
        sum += load<f32>(
          histogram + depth * 16 + (load<u8>(treatments + depth) - <i32>load<u8>(FIRST_TREATMENTS + depth)) * 4,
        );
      }
      store<f64>(sums + candidate * 8, (segment.beginsCell ? 0 : load<f64>(sums + candidate * 8)) + sum);
    }
    if (segment.endsCell) store<f32>(segment.cell, bestScale(sums, topPower));
  }
}
