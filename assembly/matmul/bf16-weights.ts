// Rounding a strip's weights to BF16, with as little work as its scales allow.

import { Care, Coder } from "../abi";
import { Bf16, Simd } from "../simd";
import { COLUMN_BYTES } from "./floats";
import { SCALES_BYTES, Strip } from "./strip";

export enum Need {
  /** The weights are BF16 values already. */
  Nothing,
  /** `Bf16.roundOrdinary` will do, and the gain may be put into the scales. */
  Ordinary,
  Anything,
}

/** Scales of NaN do not count, as they make NaN in any case. */
export function roundingNeed(strip: Strip): Need {
  const codec = strip.codec;
  if (codec.coder === Coder.bf16) return Need.Nothing;
  if (codec.bits > 8) return codec.bits === 16 && strip.care !== Care.Full ? Need.Ordinary : Need.Anything;

  let bits = i32x4.splat(0);
  let largest = bits;
  // Less one, so that zeros wrap around to the top.
  let smallest = i32x4.splat(-1);
  for (let at = strip.scales, end = at + strip.groups * SCALES_BYTES; at !== end; at += 16) {
    const loaded = v128.load(at);
    const scales = v128.and(Simd.magnitude(loaded), f32x4.eq(loaded, loaded));
    // The one bit of 2^-127 is its leading one.
    bits = v128.or(bits, i32x4.max_s(scales, f32x4.splat(f32.MIN_NORMAL_VALUE)));
    largest = i32x4.max_s(largest, scales);
    smallest = i32x4.min_u(smallest, i32x4.sub(scales, i32x4.splat(1)));
  }
  const isLong = v128.any_true(v128.and(bits, i32x4.splat(0x7fffff >> codec.spareBits)));
  if (!isLong && !anyBelow(smallest, codec.smallestExactScale)) return Need.Nothing;

  const most = f32x4.extract_lane(Simd.maxOfLanes(largest), 0);
  const fits = isFinite(most * codec.quickGain) && isFinite(most * codec.largestNegative * 131072);
  const isOrdinary = fits && strip.care !== Care.Full && !anyBelow(smallest, f32.MIN_NORMAL_VALUE / codec.unit);
  return isOrdinary ? Need.Ordinary : Need.Anything;
}

function anyBelow(lessOne: v128, limit: f32): bool {
  return v128.any_true(i32x4.lt_u(lessOne, i32x4.splat(max(reinterpret<i32>(limit) - 1, 0))));
}

export function roundExpanded(strip: Strip, expanded: usize): void {
  const need = roundingNeed(strip);
  const bytes = strip.columns * COLUMN_BYTES;
  if (need === Need.Anything) Bf16.roundAll(expanded, expanded, bytes);
  if (need !== Need.Ordinary) return;
  for (const end = expanded + bytes; expanded !== end; expanded += 64) {
    v128.store(expanded, Bf16.roundOrdinary(v128.load(expanded)));
    v128.store(expanded, Bf16.roundOrdinary(v128.load(expanded, 16)), 16);
    v128.store(expanded, Bf16.roundOrdinary(v128.load(expanded, 32)), 32);
    v128.store(expanded, Bf16.roundOrdinary(v128.load(expanded, 48)), 48);
  }
}
