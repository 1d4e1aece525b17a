// Between codes of under 8 bits, a byte each, and the blocks that hold them with no bits to spare.
//
// A word holds a quad of four columns, a byte for each. With 4 bits, its high nibbles hold the next quad. With 6, the top
// two bits in every three words make up a fourth quad.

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
   * last, from a multiple of 32. The two bits above a 6-bit code mean nothing.
   */
  @inline static anyQuad(bits: u32, nibbles: v128, at: usize, half: i32): v128 {
    if (bits === 8) return v128.load(at + half * 16);
    if (bits === 4) {
      const word = v128.load((at & ~31) + half * 16);
      return v128.and(at & 16 ? i16x8.shr_u(word, 4) : word, nibbles);
    }
    if ((at & 31) !== 8) return v128.load(((at + 31) & ~31) + half * 16);
    return Packing.fourthFrom(at - 3 * Layout.quadBytes(6) + half * 16);
  }

  /** The same, quicker, for the first (`quad` 0) or second of an octet. `word` is that half's first vector there. */
  @inline static quad(bits: u32, nibbles: v128, word: v128, octet: usize, half: i32, quad: i32): v128 {
    if (bits === 4) return v128.and(quad === 0 ? word : i16x8.shr_u(word, 4), nibbles);
    if (quad === 0) return word;
    const at = octet + half * 16;
    return bits === 6 && octet & 16 ? Packing.fourthFrom(at - Layout.octetBytes(6)) : v128.load(at, WORD_BYTES);
  }

  @inline static word(bits: u32, octet: usize, half: i32): v128 {
    return v128.load((bits === 6 ? octet + (octet & 16) : octet) + half * 16);
  }

  @inline static fourthFrom(words: usize): v128 {
    return Packing.fourthOfSix(v128.load(words), v128.load(words, WORD_BYTES), v128.load(words, 2 * WORD_BYTES));
  }

  /** Needs no masks, as `pack` chooses the top bits so that they cancel the other codes that are shifted in. */
  @inline static fourthOfSix(a: v128, b: v128, c: v128): v128 {
    return i16x8.shr_u(v128.xor(i16x8.shr_u(v128.xor(i16x8.shr_u(a, 2), b), 2), c), 2);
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
    const first = i32x4.shuffle(words, words, 0, 0, 0, 0);
    return Packing.fourthOfSix(first, i32x4.shuffle(words, words, 1, 1, 1, 1), i32x4.shuffle(words, words, 2, 2, 2, 2));
  }
}

function packSixes(codes: usize, end: usize, packed: usize): void {
  const places = v128.load(memory.data<u32>([0x03030303, 0x0c0c0c0c, 0x30303030, 0], 16));
  const toTop = v128.load(memory.data<u16>([64, 64, 16, 16, 4, 4, 0, 0], 16));
  for (; codes !== end; codes += 16, packed += 12) {
    const words = v128.load(codes);
    const missing = v128.and(v128.xor(Sixes.fourth(words), i32x4.shuffle(words, words, 3, 3, 3, 3)), places);
    v128.store(packed, v128.or(words, i16x8.mul(missing, toTop)));
  }
}

function unpackSixes(packed: usize, codes: usize, end: usize): void {
  const lastLane = v128.load(memory.data<i32>([0, 0, 0, -1], 16));
  const sixBits = v128.load32_splat(SIX_BITS);
  for (; codes !== end; codes += 16, packed += 12) {
    const words = v128.load(packed);
    v128.store(codes, v128.and(v128.bitselect(Sixes.fourth(words), words, lastLane), sixBits));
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

/** Replaces `count` bytes, a multiple of 4, by their entries in a table. So large a table is slower to look up in SIMD. */
export function translate(table: usize, from: usize, count: u32, to: usize): void {
  for (const end = from + count; from !== end; from += 4, to += 4) {
    const low = <u32>load<u8>(table + load<u8>(from)) | ((<u32>load<u8>(table + load<u8>(from, 1))) << 8);
    const high = <u32>load<u8>(table + load<u8>(from, 2)) | ((<u32>load<u8>(table + load<u8>(from, 3))) << 8);
    store<u32>(to, low | (high << 16));
  }
}
