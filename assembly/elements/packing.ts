// Between codes of under 8 bits, a byte each, and the blocks that hold them with no bits to spare.
//
// A word holds a quad of four columns, a byte for each. With 4 bits, its high nibbles hold the next quad. With 6, codes
// are at the top of each byte, and the low two bits of every three words make up a fourth quad.

import { BLOCK } from "../abi";
import { LOW_BYTES, LOW_NIBBLES, SIX_BITS } from "../constants";
import { Layout, WORD_BYTES } from "../layout";
import { Simd } from "../simd";

export class Packing {
  @inline static nibbleMask(): v128 {
    return v128.load32_splat(LOW_NIBBLES);
  }

  /**
   * The codes of a quad in one `half` of a tile's slots, a byte each. Quads are addressed as if each lay whole after the
   * last, from a multiple of 32. Six bits come at the top of the byte, and the two below mean nothing.
   */
  @inline static anyQuad(bits: u32, nibbles: v128, at: usize, half: i32): v128 {
    if (bits === 8) return v128.load(at + half * 16);
    if (bits === 4) {
      const word = v128.load((at & ~31) + half * 16);
      return v128.and(at & 16 ? i16x8.shr_u(word, 4) : word, nibbles);
    }
    if ((at & 31) !== 8) return v128.load(((at + 31) & ~31) + half * 16);
    const words = at - 3 * Layout.quadBytes(6) + half * 16;
    return Packing.fourthOfSix(v128.load(words), v128.load(words, WORD_BYTES), v128.load(words, 2 * WORD_BYTES));
  }

  /** The same, quicker, for the first (`quad` 0) or second of an octet. `word` is that half's first vector there. */
  @inline static quad(bits: u32, nibbles: v128, word: v128, octet: usize, half: i32, quad: i32): v128 {
    if (bits === 4) return v128.and(quad === 0 ? word : i16x8.shr_u(word, 4), nibbles);
    return quad === 0 ? word : Packing.anyQuad(bits, nibbles, octet + Layout.quadBytes(bits), half);
  }

  @inline static word(bits: u32, octet: usize, half: i32): v128 {
    return v128.load((bits === 6 ? octet + (octet & 16) : octet) + half * 16);
  }

  /** Needs no masks, as `pack` chooses the low bits so that they cancel the other codes that are shifted in. */
  @inline static fourthOfSix(a: v128, b: v128, c: v128): v128 {
    return i16x8.shl(v128.xor(i16x8.shl(v128.xor(i16x8.shl(a, 2), b), 2), c), 2);
  }

  /** A byte from each 16-bit lane, whose two bytes each hold a nibble. The low byte's goes low. */
  @inline static joinNibbles(lanes: v128): v128 {
    return v128.and(v128.or(lanes, i16x8.shr_u(lanes, 4)), v128.load32_splat(LOW_BYTES));
  }
}

function packNibbles(codes: usize, end: usize, packed: usize): void {
  for (; codes !== end; codes += BLOCK, packed += 16) {
    const a = v128.load(codes);
    const b = v128.load(codes, 16);
    v128.store(packed, v128.or(Simd.evenLanes(a, b), i16x8.shl(Simd.oddLanes(a, b), 4)));
  }
}

function unpackNibbles(packed: usize, codes: usize, end: usize): void {
  const nibbles = Packing.nibbleMask();
  for (; codes !== end; codes += BLOCK, packed += 16) {
    const first = v128.and(v128.load(packed), nibbles);
    const second = v128.and(i16x8.shr_u(v128.load(packed), 4), nibbles);
    v128.store(codes, i32x4.shuffle(first, second, 0, 4, 1, 5));
    v128.store(codes, i32x4.shuffle(first, second, 2, 6, 3, 7), 16);
  }
}

/** Four quads at a time, one in each lane. */
class Sixes {
  /** `Packing.fourthOfSix` of the first three lanes, in every lane. */
  @inline static fourth(words: v128): v128 {
    const moved = i16x8.mul(words, v128.load(memory.data<u16>([64, 64, 16, 16, 4, 4, 0, 0], 16)));
    const pairs = v128.xor(moved, i32x4.shuffle(moved, moved, 2, 3, 0, 1));
    return v128.xor(pairs, i32x4.shuffle(pairs, pairs, 1, 0, 3, 2));
  }
}

function packSixes(codes: usize, end: usize, packed: usize): void {
  const places = v128.load(memory.data<u32>([0xc0c0c0c0, 0x30303030, 0x0c0c0c0c, 0], 16));
  const shifts = v128.load(memory.data<i16>([512, 512, 2048, 2048, 8192, 8192, 0, 0], 16));
  for (; codes !== end; codes += 16, packed += 12) {
    const words = i16x8.shl(v128.load(codes), 2);
    const missing = v128.and(v128.xor(Sixes.fourth(words), i32x4.shuffle(words, words, 3, 3, 3, 3)), places);
    // Shifts right by 6, 4 and 2. The product is signed, so the sign's copies are masked off.
    const lowBits = v128.and(i16x8.q15mulr_sat_s(missing, shifts), v128.load32_splat(memory.data<u32>([0x03030303])));
    v128.store(packed, v128.or(words, lowBits));
  }
}

function unpackSixes(packed: usize, codes: usize, end: usize): void {
  const lastLane = v128.load(memory.data<i32>([0, 0, 0, -1], 16));
  const sixBits = v128.load32_splat(SIX_BITS);
  for (; codes !== end; codes += 16, packed += 12) {
    const words = v128.load(packed);
    v128.store(codes, v128.and(i16x8.shr_u(v128.bitselect(Sixes.fourth(words), words, lastLane), 2), sixBits));
  }
}

/** May write four bytes past the end. */
export function pack(bits: u32, codes: usize, count: u32, packed: usize): void {
  if (bits === 4) packNibbles(codes, codes + count * BLOCK, packed);
  else packSixes(codes, codes + count * BLOCK, packed);
}

export function unpack(bits: u32, packed: usize, count: u32, codes: usize): void {
  if (bits === 4) unpackNibbles(packed, codes, codes + count * BLOCK);
  else unpackSixes(packed, codes, codes + count * BLOCK);
}

/** 4-bit codes as other tools hold them: the even column in the low nibble. */
export function packPairs(codes: usize, count: u32, pairs: usize): void {
  for (const end = codes + count * BLOCK; codes !== end; codes += BLOCK, pairs += 16) {
    const first = Packing.joinNibbles(v128.load(codes));
    v128.store(pairs, i8x16.narrow_i16x8_u(first, Packing.joinNibbles(v128.load(codes, 16))));
  }
}

export function unpackPairs(pairs: usize, count: u32, codes: usize): void {
  const mask = Packing.nibbleMask();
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
