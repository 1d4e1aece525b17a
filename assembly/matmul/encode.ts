// Turning runs of binary32 activations into operands (see operands.ts).

import { Arithmetic, BLOCK, Encoding, Product } from "../abi";
import { Magnitudes, Simd } from "../simd";
import { Bytes, Multiplier, Shorts } from "./multipliers";
import { Operands } from "./operands";

/** The bits of 2^-111, so that a step has a reciprocal. */
const SMALLEST_INT8_RANGE = 16 << 23;

/** Odd random numbers, one for each column of a block. */
const DITHER_KEYS = memory.data<u32>(
  [
    0x3b5f6c81, 0xe02e13f9, 0x0d77f09b, 0x25c7b74f, 0x1925038d, 0xa235d9ad, 0xdf0aecb7, 0x59d36037, 0x8b1ea787,
    0x9c0e5e45, 0xcec97ac5, 0x7f3ad48d, 0x4a71216f, 0x50ee7301, 0x0c3b1a79, 0xaeb45b81, 0xdb44ae8f, 0x7444226f,
    0x7976309b, 0x47f47fc9, 0x777df079, 0x145a3827, 0x775f4799, 0x595674cb, 0x25839fd9, 0x3137eca7, 0x206fc6f3,
    0x2d384967, 0x751a77ad, 0xbde7dc3f, 0xb95707e1, 0xfc57d361,
  ],
  16,
);

const LANE_NUMBERS = memory.data<u32>([0, 1, 2, 3], 16);

class Steps {
  /**
   * The value of one unit in blocks whose largest magnitudes have these bits. It is a power of two, so that whole numbers
   * and most BF16 values stay exact. The carry keeps the result within ±32639, which is 256 times one signed byte plus another.
   */
  @inline static ofInt16(largest: v128): v128 {
    const exponents = i32x4.shr_s(i32x4.add(largest, v128.load32_splat(memory.data<i32>([0x20000]))), 23);
    const lowered = i32x4.sub(exponents, v128.load32_splat(memory.data<i32>([14])));
    return i32x4.shl(i32x4.max_s(lowered, v128.load32_splat(memory.data<i32>([17]))), 23);
  }

  @inline static ofInt8(largest: v128): v128 {
    const range = i32x4.max_s(largest, v128.load32_splat(memory.data<i32>([SMALLEST_INT8_RANGE])));
    return f32x4.div(range, v128.load32_splat(memory.data<f32>([127])));
  }

  /** A number in (-0.5, 0.5) for each of four columns, unrelated to that of any other column. */
  @inline static dither(column: u32, blockKey: v128): v128 {
    const random = i32x4.mul(v128.load(DITHER_KEYS + column * 4), blockKey);
    // 127/128 of 2^-32: short enough of a half that whole numbers up to 2^15 always round back to themselves.
    return f32x4.mul(f32x4.convert_i32x4_s(random), v128.load32_splat(memory.data<f32>([2.3101165e-10])));
  }

  @inline static blockKey(block: u32): v128 {
    let key = (block + 1) * 0x9e3779b1;
    key = (key ^ (key >>> 15)) * 0x85ebca6b;
    return i32x4.splat((key ^ (key >>> 13)) | 1);
  }

  /**
   * Eight values, from `column` of a block on, times `factor` and rounded to i16. Adding 1.5 · 2^23 leaves the integer in
   * the low bits.
   */
  @inline static round(dithered: bool, values: usize, column: u32, factor: v128, blockKey: v128): v128 {
    const pusher = v128.load32_splat(memory.data<f32>([12582912]));
    let a = f32x4.mul(v128.load(values), factor);
    let b = f32x4.mul(v128.load(values, 16), factor);
    if (dithered) {
      a = f32x4.add(a, Steps.dither(column, blockKey));
      b = f32x4.add(b, Steps.dither(column + 4, blockKey));
    }
    return i16x8.narrow_i32x4_s(i32x4.sub(f32x4.add(a, pusher), pusher), i32x4.sub(f32x4.add(b, pusher), pusher));
  }

  /** Eight i16 values as four steps of shorts: the order in which `Simd.widenBytes` leaves an octet. */
  @inline static shortSteps(v: v128): v128 {
    return Simd.lookUp(v, v128.load(memory.data<u8>([0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15], 16)));
  }

  /** Stores the steps of sixteen columns, and returns their sums as `writeEnds` takes them. */
  @inline static write(isShorts: bool, at: usize, stride: u32, first: v128, second: v128): v128 {
    if (!isShorts) {
      Operands.put(at, stride, i8x16.narrow_i16x8_s(first, second));
      return i32x4.extadd_pairwise_i16x8_s(i16x8.add(first, second));
    }
    Operands.put(Operands.put(at, stride, Steps.shortSteps(first)), stride, Steps.shortSteps(second));
    return i32x4.add(i32x4.extadd_pairwise_i16x8_s(first), i32x4.extadd_pairwise_i16x8_s(second));
  }

  /** The multiples of 256 that leave a signed byte of each short. */
  @inline static highBytes(shorts: v128): v128 {
    return i16x8.shr_s(i16x8.add(shorts, v128.load32_splat(memory.data<u32>([0x00800080]))), 8);
  }

  /** Lanes 0 and 2 of `sums` cover the columns that `BytePairs` adds up in the low half of a lane. */
  @inline static writeEnds(
    arithmetic: Arithmetic,
    start: usize,
    end: usize,
    sums: v128,
    offset: i32,
    scale: f32,
  ): void {
    const low = -offset * (i32x4.extract_lane(sums, 0) + i32x4.extract_lane(sums, 2));
    const high = -offset * (i32x4.extract_lane(sums, 1) + i32x4.extract_lane(sums, 3));
    store<i32>(start, arithmetic === Arithmetic.BytePairs ? (high << 16) | (low & 0xffff) : low + high);
    store<f32>(end, scale);
  }
}

/**
 * Fills `steps` with the value of one unit in each block. Returns the bits of the largest magnitude. It may read three
 * blocks past the last, and write their steps.
 */
export function chooseSteps(encoding: Encoding, values: usize, count: u32, steps: usize): i32 {
  let largestOfAll = i32x4.splat(0);
  for (let block: u32 = 0; block < count; block += 4, values += 4 * BLOCK * 4) {
    const isInRun = i32x4.lt_u(v128.load(LANE_NUMBERS), i32x4.splat(count - block));
    const largest = v128.and(Magnitudes.ofFourGroups(values, BLOCK), isInRun);
    v128.store(steps + block * 4, encoding === Encoding.Int16 ? Steps.ofInt16(largest) : Steps.ofInt8(largest));
    largestOfAll = i32x4.max_s(largestOfAll, largest);
  }
  return i32x4.extract_lane(Simd.maxOfLanes(largestOfAll), 0);
}

// The forms that operands take. Each is compiled into a function of its own.
class Whole {}
class Dithered {
  dithers: i32;
}

function encodeAs<M extends Multiplier, Form>(
  job: Product,
  index: u32,
  firstBlock: u32,
  count: u32,
  values: usize,
  steps: usize,
  stepColumns: u32,
  xUnit: f32,
): void {
  const isShorts = changetype<M>(0).columns() === 2;
  const dithered = isDefined(changetype<Form>(0).dithers);
  const split = dithered && !isShorts;
  const unit = job.weights.codec.unit * xUnit;
  const arithmetic = job.arithmetic;
  const offset = isShorts ? job.weights.codec.shortOffset : job.weights.codec.offset;
  const isCoded = job.encoding === Encoding.Codes;
  const group = job.group;
  const stride = Operands.stride(job);
  const stepShift = ctz(stepColumns);
  let at = Operands.address(job, index * job.planes, firstBlock);
  const toHighPlane = split ? Operands.address(job, index * 2 + 1, firstBlock) - at : 0;
  for (let column: u32 = 0; column < count * BLOCK; at += stride) {
    const blockKey = dithered ? Steps.blockKey(firstBlock + column / BLOCK) : i32x4.splat(0);
    const step = load<f32>(steps + (column >> stepShift) * 4);
    const factor = f32x4.splat(<f32>1 / (isCoded ? xUnit : step));
    const start = at;
    let sums = i32x4.splat(0);
    let highSums = sums;
    at += stride;
    const end = column + group;
    do {
      let first = Steps.round(dithered, values, column % BLOCK, factor, blockKey);
      let second = Steps.round(dithered, values + 32, (column % BLOCK) + 8, factor, blockKey);
      if (split) {
        const firstHigh = Steps.highBytes(first);
        const secondHigh = Steps.highBytes(second);
        highSums = i32x4.add(highSums, Steps.write(false, at + toHighPlane, stride, firstHigh, secondHigh));
        first = i16x8.sub(first, i16x8.shl(firstHigh, 8));
        second = i16x8.sub(second, i16x8.shl(secondHigh, 8));
      }
      sums = i32x4.add(sums, Steps.write(isShorts, at, stride, first, second));
      column += 16;
      values += 64;
      at += (isShorts ? 8 : 4) * stride;
    } while (column !== end);
    Steps.writeEnds(arithmetic, start, at, sums, offset, step * unit);
    if (split) Steps.writeEnds(arithmetic, start + toHighPlane, at + toHighPlane, highSums, offset, step * unit * 256);
  }
}

/**
 * Writes `count` blocks of listed row `index` as integers. `steps` has a binary32 for every `stepColumns` values. With
 * `Encoding.Codes` the values are elements, whole numbers of `xUnit`, and the steps are their scales.
 */
export function encodeIntegers(
  job: Product,
  index: u32,
  firstBlock: u32,
  count: u32,
  values: usize,
  steps: usize,
  stepColumns: u32,
  xUnit: f32,
): void {
  const isShorts = job.arithmetic === Arithmetic.Shorts;
  if (job.encoding === Encoding.Int16) {
    if (isShorts) encodeAs<Shorts, Dithered>(job, index, firstBlock, count, values, steps, stepColumns, xUnit);
    else encodeAs<Bytes, Dithered>(job, index, firstBlock, count, values, steps, stepColumns, xUnit);
  } else if (isShorts) encodeAs<Shorts, Whole>(job, index, firstBlock, count, values, steps, stepColumns, xUnit);
  else encodeAs<Bytes, Whole>(job, index, firstBlock, count, values, steps, stepColumns, xUnit);
}

/** Writes `count` blocks with `stride` bytes from one value to the next. Unless interleaved, quads go as 0 2 1 3. */
export function encodeFloats(at: usize, stride: u32, values: usize, count: u32): void {
  for (const end = values + count * BLOCK * 4; values !== end; values += 16) {
    const quad = v128.load(values);
    at = Operands.put(at, stride, stride === 4 ? f32x4.shuffle(quad, quad, 0, 2, 1, 3) : quad);
  }
}

/** Rounds `count` blocks as `Encoding.Int8` would, but to binary32. Those that it cannot hold stay as they are. */
export function roundToInt8(to: usize, values: usize, count: u32, steps: usize): void {
  chooseSteps(Encoding.Int8, values, count, steps);
  for (; count > 0; count--, steps += 4) {
    const step = v128.load32_splat(steps);
    const factor = f32x4.div(f32x4.splat(1), step);
    const isAboveFloor = f32x4.gt(step, f32x4.splat(reinterpret<f32>(SMALLEST_INT8_RANGE) / 127));
    const isHeld = v128.and(isAboveFloor, f32x4.lt(step, f32x4.splat(f32.POSITIVE_INFINITY)));
    for (const end = values + BLOCK * 4; values !== end; values += 16, to += 16) {
      const x = v128.load(values);
      v128.store(to, v128.bitselect(f32x4.mul(f32x4.nearest(f32x4.mul(x, factor)), step), x, isHeld));
    }
  }
}
