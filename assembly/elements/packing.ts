// Between codes of under 8 bits, a byte each, and the blocks that hold them with no bits to spare.
//
// An octet is two quads of four columns. With 4 bits, its word has the first quad in the low nibbles. With 6, the word
// has the first quad in the high six bits of each byte, and the second's low two bits below them. The second's high
// four bits are in the octet's two further bytes, the earlier column in the high nibble.

import { BLOCK } from "../abi";
import { HIGH_NIBBLES, LOW_BYTES, LOW_NIBBLES } from "../constants";
import { WORD_BYTES } from "../layout";
import { Simd } from "../simd";

const NIBBLE_SPREADER = memory.data<u32>([0x10011001]);

export class Packing {
  /** The first argument of `quad`, for kernels to hold in a register. */
  @inline static mask(bits: u32): v128 {
    return v128.load32_splat(bits === 4 ? LOW_NIBBLES : HIGH_NIBBLES);
  }

  /**
   * The codes of one quad in one `half` of a tile's slots, a byte each. `word` is that half's first vector in the octet.
   * Six bits come at the top of the byte, and the two below mean nothing.
   */
  @inline static quad(bits: u32, mask: v128, word: v128, octet: usize, half: i32, quad: i32): v128 {
    if (bits === 4) return v128.and(quad === 0 ? word : i16x8.shr_u(word, 4), mask);
    if (quad === 0) return word;
    if (bits === 8) return v128.load(octet + (WORD_BYTES + half * 16));
    return Packing.secondOfSix(mask, word, octet + (WORD_BYTES + half * 8));
  }

  @inline static secondOfSix(mask: v128, word: v128, nibbles: usize): v128 {
    const spread = i16x8.mul(v128.load8x8_u(nibbles), v128.load32_splat(NIBBLE_SPREADER));
    return v128.or(v128.and(spread, mask), v128.andnot(i16x8.shl(word, 2), mask));
  }

  /** A byte from each 16-bit lane, whose two bytes each hold a nibble. The low byte's goes low. */
  @inline static joinNibbles(lanes: v128): v128 {
    return v128.and(v128.or(lanes, i16x8.shr_u(lanes, 4)), v128.load32_splat(LOW_BYTES));
  }
}

export function pack(bits: u32, codes: usize, count: u32, packed: usize): void {
  const nibbles = Packing.mask(4);
  for (const end = codes + count * BLOCK; codes !== end; codes += BLOCK, packed += bits * 4) {
    const a = v128.load(codes);
    const b = v128.load(codes, 16);
    const first = Simd.evenLanes(a, b);
    const second = Simd.oddLanes(a, b);
    if (bits === 4) {
      v128.store(packed, v128.or(first, i16x8.shl(second, 4)));
    } else {
      v128.store(packed, v128.or(i16x8.shl(first, 2), v128.and(second, i8x16.splat(3))));
      const high = v128.and(i16x8.shr_u(second, 2), nibbles);
      const joined = Packing.joinNibbles(v128.or(i16x8.shl(high, 8), i16x8.shr_u(high, 8)));
      v128.store64_lane(packed, i8x16.narrow_i16x8_u(joined, joined), 0, 16);
    }
  }
}

export function unpack(bits: u32, packed: usize, count: u32, codes: usize): void {
  const mask = Packing.mask(bits);
  const codeMask = i8x16.splat(<i8>(((<u32>1) << bits) - 1));
  for (const end = codes + count * BLOCK; codes !== end; codes += BLOCK, packed += bits * 4) {
    const word = v128.load(packed);
    let first = word;
    let second = i16x8.shr_u(word, 4);
    if (bits === 6) {
      first = i16x8.shr_u(word, 2);
      second = i16x8.shr_u(Packing.secondOfSix(mask, word, packed + 16), 2);
    }
    v128.store(codes, v128.and(i32x4.shuffle(first, second, 0, 4, 1, 5), codeMask));
    v128.store(codes, v128.and(i32x4.shuffle(first, second, 2, 6, 3, 7), codeMask), 16);
  }
}

/** 4-bit codes as other tools hold them: the even column in the low nibble. */
export function packPairs(codes: usize, count: u32, pairs: usize): void {
  for (const end = codes + count * BLOCK; codes !== end; codes += BLOCK, pairs += 16) {
    const first = Packing.joinNibbles(v128.load(codes));
    v128.store(pairs, i8x16.narrow_i16x8_u(first, Packing.joinNibbles(v128.load(codes, 16))));
  }
}

export function unpackPairs(pairs: usize, count: u32, codes: usize): void {
  const mask = Packing.mask(4);
  for (const end = codes + count * BLOCK; codes !== end; codes += BLOCK, pairs += 16) {
    const packed = v128.load(pairs);
    const even = v128.and(packed, mask);
    const odd = v128.and(i16x8.shr_u(packed, 4), mask);
    v128.store(codes, Simd.zipBytes(even, odd, 0));
    v128.store(codes, Simd.zipBytes(even, odd, 1), 16);
  }
}

/** Replaces the low `bits` of `count` bytes, a multiple of 32, by their entries in a table. */
export function translate(table: usize, bits: u32, from: usize, count: u32, to: usize): void {
  const mask = i8x16.splat(<i8>(((<u32>1) << bits) - 1));
  const sixteen = i8x16.splat(16);
  const tableEnd = table + (1 << bits);
  for (const end = from + count; from !== end; from += 32, to += 32) {
    let a = v128.and(v128.load(from), mask);
    let b = v128.and(v128.load(from, 16), mask);
    let resultA = v128.xor(v128.load(from), a);
    let resultB = v128.xor(v128.load(from, 16), b);
    for (let row = table; row !== tableEnd; row += 16) {
      const entries = v128.load(row);
      resultA = v128.or(resultA, i8x16.swizzle(entries, a));
      resultB = v128.or(resultB, i8x16.swizzle(entries, b));
      a = i8x16.sub(a, sixteen);
      b = i8x16.sub(b, sixteen);
    }
    v128.store(to, resultA);
    v128.store(to, resultB, 16);
  }
}
