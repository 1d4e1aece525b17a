// The ways to multiply, one for each `Arithmetic`. A step takes four bytes of one activation row, the same in every
// lane, and a vector of weights with a row in each lane.

import { SHORT_ONES } from "../constants";
import { Simd } from "../simd";

export interface Multiplier {
  /** Columns in a step. */
  columns(): u32;
  step(x: v128, weights: v128, sum: v128): v128;
  /** A group's sums as binary32. `ones` is the value of `Ones.load()`. */
  toFloats(sum: v128, ones: v128): v128;
}

export class Ones {
  /** Read from memory, so that engines keep it in a register and do not rebuild it. */
  @inline static load(): v128 {
    return v128.load32_splat(SHORT_ONES);
  }
}

@final
export class Floats {
  @inline columns(): u32 {
    return 1;
  }

  @inline step(x: v128, weights: v128, sum: v128): v128 {
    return Simd.madd(x, weights, sum);
  }

  @inline toFloats(sum: v128, _ones: v128): v128 {
    return sum;
  }
}

@final
export class Shorts {
  @inline columns(): u32 {
    return 2;
  }

  @inline step(x: v128, weights: v128, sum: v128): v128 {
    return i32x4.add(sum, i32x4.dot_i16x8_s(x, weights));
  }

  @inline toFloats(sum: v128, _ones: v128): v128 {
    return f32x4.convert_i32x4_s(sum);
  }
}

/** For CPUs that have a four-way byte dot product. */
@final
export class Bytes {
  @inline columns(): u32 {
    return 4;
  }

  @inline step(x: v128, weights: v128, sum: v128): v128 {
    return i32x4.relaxed_dot_i8x16_i7x16_add_s(x, weights, sum);
  }

  @inline toFloats(sum: v128, _ones: v128): v128 {
    return f32x4.convert_i32x4_s(sum);
  }
}

/**
 * For CPUs that have only the two-way one: sums stay in 16 bits until the group ends. They may wrap on the way, but
 * each half lane ends as the sum of half the group's products, and callers see to it that this fits.
 */
@final
export class BytePairs {
  @inline columns(): u32 {
    return 4;
  }

  @inline step(x: v128, weights: v128, sum: v128): v128 {
    return i16x8.add(sum, i16x8.relaxed_dot_i8x16_i7x16_s(x, weights));
  }

  @inline toFloats(sum: v128, ones: v128): v128 {
    return f32x4.convert_i32x4_s(i32x4.dot_i16x8_s(sum, ones));
  }
}

export class Sums {
  /** `total` plus a group's sums. The weights' scales come last, as only they may be near the ends of the range. */
  @inline static plus<M extends Multiplier>(total: v128, sum: v128, ones: v128, xScale: v128, scales: v128): v128 {
    if (changetype<M>(0).columns() === 1) return f32x4.add(sum, total);
    return Simd.madd(f32x4.mul(changetype<M>(0).toFloats(sum, ones), xScale), scales, total);
  }

  /** The same for eight totals in memory. */
  @inline static add<M extends Multiplier>(
    totals: usize,
    a: v128,
    b: v128,
    ones: v128,
    xScale: v128,
    scalesA: v128,
    scalesB: v128,
  ): void {
    v128.store(totals, Sums.plus<M>(v128.load(totals), a, ones, xScale, scalesA));
    v128.store(totals, Sums.plus<M>(v128.load(totals, 16), b, ones, xScale, scalesB), 16);
  }
}
