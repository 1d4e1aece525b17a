// The KV cache, and the kernel that fills it.
//
// A page has one KV head's keys as [column][position], its values as [position][column], and then a binary32 scale for
// each key and each value. So both products of attention run along rows. Within a row, four neighbours lie in the four
// 32-bit lanes of one vector, and narrow codes fill a lane with those 4, 8 and 12 further on.
//
// Types with a narrow range are scaled to fill it, and their subnormals are stored as zero. They can then be decoded the
// quick way on any CPU.

import { encodeElements } from "../elements/encode";
import { clear, copy, largestMagnitude, Simd } from "../simd";
import { Attention, MAX_HEAD_SIZE, PAGE_POSITIONS } from "./abi";
import { rmsNorm } from "./vectors";

/** 2^-100, so that a scale has a reciprocal. */
const SMALLEST_RANGE = 27 << 23;

export class Pages {
  @inline static width(job: Attention): u32 {
    return (job.headSize + PAGE_POSITIONS - 1) & ~(PAGE_POSITIONS - 1);
  }

  /** From a page to its values, and from those to the keys' scales. */
  @inline static halfBytes(job: Attention): u32 {
    return (Pages.width(job) * PAGE_POSITIONS * job.codec.bits) / 8;
  }

  @inline static address(job: Attention, head: u32, page: u32): usize {
    return job.cache + head * job.headBytes + page * 2 * (Pages.halfBytes(job) + PAGE_POSITIONS * 4);
  }

  /** Where in a row the first of the `quad`-th four codes is. The others follow four bytes apart. */
  @inline static quadOffset(bits: u32, quad: u32): u32 {
    const bytes = (quad * bits) / 8;
    return (bytes / 4) * 16 + (bytes % 4);
  }
}

/** Normalizes a head if it has `norm`, and turns it by RoPE. */
function turn(job: Attention, head: usize, norm: usize, token: u32): void {
  const bytes = job.headSize * 4;
  if (norm !== 0) rmsNorm(head, head, job.headSize, norm, job.epsilon);
  const turns = job.turns + token * 2 * bytes;
  const half = bytes / 2;
  for (let at: u32 = 0; at !== half; at += 16) {
    const low = v128.load(head + at);
    const high = v128.load(head + at + half);
    const lowPartners = job.pairsNeighbours !== 0 ? f32x4.shuffle(low, low, 1, 0, 3, 2) : high;
    const highPartners = job.pairsNeighbours !== 0 ? f32x4.shuffle(high, high, 1, 0, 3, 2) : low;
    const cosines = turns + at;
    const sines = cosines + bytes;
    v128.store(head + at, Simd.madd(lowPartners, v128.load(sines), f32x4.mul(low, v128.load(cosines))));
    v128.store(
      head + at + half,
      Simd.madd(highPartners, v128.load(sines + half), f32x4.mul(high, v128.load(cosines + half))),
    );
  }
}

/** Stores a head's scale, and returns the address of its codes, padded with zeros. */
function encodeHead(job: Attention, head: usize, scale: usize, scratch: usize): usize {
  const codec = job.codec;
  const width = Pages.width(job);
  clear(scratch + (width - PAGE_POSITIONS) * 4, PAGE_POSITIONS * 4);
  copy(scratch, head, job.headSize * 4);
  store<f32>(scale, 1);
  if (codec.bits === 32) return scratch;
  if (codec.quickGain > 1) {
    // If it is not finite, neither is the scale.
    const range = reinterpret<f32>(max(largestMagnitude(scratch, width), SMALLEST_RANGE));
    store<f32>(scale, range / codec.largest);
    const factor = f32x4.splat(codec.largest / range);
    const smallest = f32x4.splat(codec.smallestNormal);
    for (let at = scratch; at !== scratch + width * 4; at += 16) {
      const scaled = f32x4.mul(v128.load(at), factor);
      v128.store(at, v128.and(scaled, f32x4.ge(Simd.magnitude(scaled), smallest)));
    }
  }
  encodeElements(codec, codec.quickGain > 1, scratch, width, scratch + MAX_HEAD_SIZE * 4);
  return scratch + MAX_HEAD_SIZE * 4;
}

function storeHeads<Code>(job: Attention, page: usize, slot: u32, key: usize, value: usize, scratch: usize): void {
  const bytes = <u32>sizeof<Code>();
  const width = Pages.width(job);
  const scales = page + 2 * Pages.halfBytes(job) + slot * 4;
  let codes = encodeHead(job, key, scales, scratch);
  let to = page + Pages.quadOffset(8 * bytes, slot / 4) + (slot % 4) * 4;
  for (const end = codes + job.headSize * bytes; codes !== end; codes += bytes, to += PAGE_POSITIONS * bytes) {
    store<Code>(to, load<Code>(codes));
  }
  codes = encodeHead(job, value, scales + PAGE_POSITIONS * 4, scratch);
  const row = page + Pages.halfBytes(job) + slot * width * bytes;
  for (let quad: u32 = 0; quad < width / 4; quad++, codes += 4 * bytes) {
    to = row + Pages.quadOffset(8 * bytes, quad);
    store<Code>(to, load<Code>(codes));
    store<Code>(to, load<Code>(codes, sizeof<Code>()), 4);
    store<Code>(to, load<Code>(codes, 2 * sizeof<Code>()), 8);
    store<Code>(to, load<Code>(codes, 3 * sizeof<Code>()), 12);
  }
}

/** Turns the queries and keys, and stores the keys and values. */
export function remember(job: Attention, tile: u32, scratch: usize): void {
  const headBytes = job.headSize * 4;
  for (let pair = tile * job.tileRows; pair < min((tile + 1) * job.tileRows, job.keyHeads * job.tokens); pair++) {
    const head = pair / job.tokens;
    const token = pair % job.tokens;
    const queries = job.queries + token * job.queryRowBytes + head * job.group * headBytes;
    for (let index: u32 = 0; token >= job.firstQuery && index < job.group; index++) {
      turn(job, queries + index * headBytes, job.queryNorm, token);
    }
    const key = job.keys + token * job.keyRowBytes + head * headBytes;
    const value = key + (job.values - job.keys);
    turn(job, key, job.keyNorm, token);
    const page = Pages.address(job, head, (job.position + token) / PAGE_POSITIONS);
    const slot = (job.position + token) % PAGE_POSITIONS;
    if (job.codec.bits === 8) storeHeads<u8>(job, page, slot, key, value, scratch);
    else if (job.codec.bits === 16) storeHeads<u16>(job, page, slot, key, value, scratch);
    else storeHeads<u32>(job, page, slot, key, value, scratch);
  }
}
