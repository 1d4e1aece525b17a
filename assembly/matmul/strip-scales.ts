// The scales of a strip as the direct kernels of integers read them. S is `Staged`, or the `BlockScale` of an unstaged strip.

import { PANEL, Scaling } from "../abi";
import { Decoder } from "../decoders/decoder";
import { E4m3Scale, E8m0Scale, F16Scale } from "../scales/block-scales";
import { SCALES_BYTES, Strip } from "./strip";

export class Staged {}

export class StripScales {
  @inline static first<S>(strip: Strip): usize {
    return isDefined(changetype<S>(0).convert) ? strip.codes : strip.scales;
  }

  @inline static groupBytes<S>(): u32 {
    return isDefined(changetype<S>(0).convert) ? PANEL * changetype<S>(0).codeBytes() : SCALES_BYTES;
  }

  /** The last argument of `half`. */
  @inline static load<S>(at: usize): v128 {
    if (isDefined(changetype<S>(0).convert))
      return changetype<S>(0).convert(changetype<S>(0).codeBytes() === 2 ? v128.load(at) : v128.load8x8_u(at));
    else return v128.load(at);
  }

  /** The scales of the first (`half` 0) or last four slots. */
  @inline static half<S>(strip: Strip, at: usize, half: i32, loaded: v128): v128 {
    if (isDefined(changetype<S>(0).convert)) {
      return changetype<S>(0).scales(
        loaded,
        half,
        v128.load32_splat(changetype<usize>(strip), offsetof<Strip>("tensorScale")),
      );
    } else {
      return half === 0 ? loaded : v128.load(at, 16);
    }
  }
}

/** Calls K's `runWith<D, S>`. Only the pairs that `Stage.isNeedless` allows are compiled. */
export function withScales<K, D extends Decoder>(strip: Strip, x: usize, sums: usize, argument: u32): void {
  const kernel = changetype<K>(0);
  const isHif4 = changetype<D>(0).bits() === 4 && isDefined(changetype<D>(0).factors);
  if (!isHif4 && strip.unstaged === Scaling.e8m0) kernel.runWith<D, E8m0Scale>(strip, x, sums, argument);
  else if (!isHif4 && changetype<D>(0).bits() === 4 && strip.unstaged === Scaling.e4m3)
    kernel.runWith<D, E4m3Scale>(strip, x, sums, argument);
  else if (changetype<D>(0).bits() === 8 && strip.unstaged === Scaling.f16)
    kernel.runWith<D, F16Scale>(strip, x, sums, argument);
  else kernel.runWith<D, Staged>(strip, x, sums, argument);
}
