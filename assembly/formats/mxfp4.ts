import { ScaleRule } from "../abi";
import { Bf16 } from "../simd";
import { E2m1 } from "./e2m1";
import { E8m0 } from "./e8m0";

/** 32 E2M1 elements under an E8M0 scale. */
@final
export class Mxfp4 extends E2m1 {
  @inline group(): u32 {
    return 32;
  }

  @inline hasTensorScale(): bool {
    return false;
  }

  @inline fitsBf16(): bool {
    return true;
  }

  @inline loadScales(at: usize): v128 {
    return E8m0.load(at);
  }

  @inline scales(loaded: v128, half: i32, _tensorScale: v128): v128 {
    return Bf16.widen(loaded, half);
  }

  @inline tensorScale(_largest: i32): f32 {
    return 1;
  }

  @inline chooseScales(largest: v128, rule: ScaleRule, _tensorScale: v128): v128 {
    return E8m0.choose(largest, rule, 1, 6);
  }

  @inline factors(codes: v128, _tensorScale: v128): v128 {
    return E8m0.reciprocal(codes);
  }

  @inline unscale(values: v128, factor: v128): v128 {
    return f32x4.mul(values, factor);
  }
}
