// The scale of least squared error, for four groups at a time. Nothing is fused, so that both builds choose alike.

import { Codec } from "../abi";
import { Minifloat } from "../elements/minifloat";
import { Simd } from "../simd";
import { SearchedScale } from "./block-scales";

/** 1 - 2^-18. Another scale must beat the default by more than the rounding of these sums, so it is never worse. */
export const SEARCH_MARGIN: f32 = 0.9999961853027344;

class Trial {
  @inline static scales<S extends SearchedScale>(codes: v128, tensorScale: v128): v128 {
    const scale = changetype<S>(0);
    return scale.scales(scale.convert(i16x8.narrow_i32x4_s(codes, codes)), 0, tensorScale);
  }

  @inline static lane(v: v128, lane: i32): v128 {
    if (lane === 0) return i32x4.shuffle(v, v, 0, 0, 0, 0);
    if (lane === 1) return i32x4.shuffle(v, v, 1, 1, 1, 1);
    return lane === 2 ? i32x4.shuffle(v, v, 2, 2, 2, 2) : i32x4.shuffle(v, v, 3, 3, 3, 3);
  }

  /** Four partial sums of one group's squared errors, each error taken as `dequantize` would give it, times `norm`. */
  @inline static group<S extends SearchedScale>(
    codec: Codec,
    values: usize,
    lane: i32,
    factors: v128,
    scales: v128,
    norms: v128,
  ): v128 {
    const groupBytes = changetype<S>(0).group() * 4;
    const largest = f32x4.splat(codec.largest);
    const largestNegative = f32x4.splat(codec.largestNegative);
    const smallestNormal = f32x4.splat(codec.smallestNormal);
    const push = Minifloat.push(codec.mantissaBits);
    const factor = Trial.lane(factors, lane);
    const scale = Trial.lane(scales, lane);
    const norm = Trial.lane(norms, lane);
    let sum = f32x4.splat(0);
    values += lane * groupBytes;
    for (const end = values + groupBytes; values !== end; values += 16) {
      const x = v128.load(values);
      const clamped = Minifloat.clamp(changetype<S>(0).unscale(x, factor), largest, largestNegative);
      const rounded = f32x4.mul(Minifloat.round(clamped, smallestNormal, push), scale);
      const error = f32x4.mul(f32x4.sub(rounded, Simd.magnitude(x)), norm);
      sum = f32x4.add(sum, f32x4.mul(error, error));
    }
    return sum;
  }
}

function squaredErrors<S extends SearchedScale>(
  codec: Codec,
  values: usize,
  codes: v128,
  norms: v128,
  tensorScale: v128,
): v128 {
  const factors = changetype<S>(0).factors(codes, codes, tensorScale);
  const scales = Trial.scales<S>(codes, tensorScale);
  return Simd.sumsOfFour(
    Trial.group<S>(codec, values, 0, factors, scales, norms),
    Trial.group<S>(codec, values, 1, factors, scales, norms),
    Trial.group<S>(codec, values, 2, factors, scales, norms),
    Trial.group<S>(codec, values, 3, factors, scales, norms),
  );
}

/**
 * The best codes for four groups, given their `defaults` and largest magnitudes. It goes down from the highest useful
 * code, and stops when clipping the largest value would alone cost more than the best so far.
 */
export function searchScales<S extends SearchedScale>(
  codec: Codec,
  values: usize,
  defaults: v128,
  largest: v128,
  tensorScale: v128,
): v128 {
  const one = i32x4.splat(1);
  const lowest = i32x4.splat(changetype<S>(0).lowestCode());
  // About 1 / largest, so that squares neither overflow nor vanish.
  const norms = i32x4.shl(i32x4.max_s(i32x4.sub(i32x4.splat(254), i32x4.shr_u(largest, 23)), one), 23);
  let best = defaults;
  let least = f32x4.mul(squaredErrors<S>(codec, values, defaults, norms, tensorScale), f32x4.splat(SEARCH_MARGIN));
  for (let next = changetype<S>(0).highestUseful(defaults); ; next = i32x4.sub(next, one)) {
    next = i32x4.add(next, i32x4.eq(next, defaults));
    const codes = i32x4.max_s(next, lowest);
    const reach = f32x4.mul(Trial.scales<S>(codes, tensorScale), f32x4.splat(codec.largestNegative));
    const clipped = f32x4.mul(f32x4.pmax(f32x4.sub(largest, reach), f32x4.splat(0)), norms);
    const mayWin = v128.and(i32x4.eq(next, codes), f32x4.lt(f32x4.mul(clipped, clipped), least));
    if (!v128.any_true(mayWin)) break;
    const errors = squaredErrors<S>(codec, values, codes, norms, tensorScale);
    const wins = f32x4.lt(errors, least);
    best = v128.bitselect(codes, best, wins);
    least = v128.bitselect(errors, least, wins);
  }
  return best;
}
