// From element codes to binary32, by the type's table of values. For 16 bits, moving the fields is faster.

import { Codec, Coder, HAS_BAD_CODES, HAS_SPECIALS } from "../abi";
import { Bf16, copy, Simd } from "../simd";
import { F16 } from "./f16";

function decodeNibbles(byteTable: usize, codes: usize, end: usize, to: usize): void {
  const lowTable = v128.load(byteTable);
  const highTable = v128.load(byteTable, 16);
  for (; to !== end; codes += 16, to += 64) {
    const sixteen = v128.load(codes);
    const low = Simd.lookUp(lowTable, sixteen);
    const high = Simd.lookUp(highTable, sixteen);
    const first = Simd.zipBytes(low, high, 0);
    const second = Simd.zipBytes(low, high, 1);
    v128.store(to, Bf16.widen(first, 0));
    v128.store(to, Bf16.widen(first, 1), 16);
    v128.store(to, Bf16.widen(second, 0), 32);
    v128.store(to, Bf16.widen(second, 1), 48);
  }
}

class Table {
  @inline static four(values: usize, codes: usize): v128 {
    const one = v128.load32_zero(values + <usize>load<u8>(codes) * 4);
    const two = v128.load32_lane(values + <usize>load<u8>(codes, 1) * 4, one, 1);
    const three = v128.load32_lane(values + <usize>load<u8>(codes, 2) * 4, two, 2);
    return v128.load32_lane(values + <usize>load<u8>(codes, 3) * 4, three, 3);
  }
}

function decodeBytes(values: usize, codes: usize, end: usize, to: usize): void {
  for (; to !== end; codes += 8, to += 32) {
    v128.store(to, Table.four(values, codes));
    v128.store(to, Table.four(values, codes + 4), 16);
  }
}

function decodeHalves(isBf16: bool, codes: usize, end: usize, to: usize): void {
  for (; to !== end; codes += 16, to += 32) {
    const eight = v128.load(codes);
    const first = Bf16.widen(eight, 0);
    const second = Bf16.widen(eight, 1);
    v128.store(to, isBf16 ? first : F16.widen(true, first));
    v128.store(to, isBf16 ? second : F16.widen(true, second), 16);
  }
}

/** `count` is a multiple of 16. `table` is one of the codec's two tables of values. */
export function decodeElements(codec: Codec, table: usize, codes: usize, count: u32, values: usize): void {
  const end = values + count * 4;
  if (codec.bits === 4) decodeNibbles(codec.byteTable, codes, end, values);
  else if (codec.bits <= 8) decodeBytes(table, codes, end, values);
  else if (codec.bits === 16) decodeHalves(codec.coder === Coder.bf16, codes, end, values);
  else if (codes !== values) copy(values, codes, count * 4);
}

/** `HAS_BAD_CODES` if one has more bits than the type, and `HAS_SPECIALS` if one is not finite. */
export function inspectCodes(codec: Codec, codes: usize, count: u32): i32 {
  let found = i32x4.splat(0);
  if (codec.bits < 8) {
    for (const end = codes + count; codes !== end; codes += 16) found = v128.or(found, v128.load(codes));
    return v128.any_true(v128.and(found, i8x16.splat(<i8>((<u32>0xff) << codec.bits)))) ? HAS_BAD_CODES : 0;
  }
  if (codec.specials === 0) return 0;
  if (codec.bits === 8) {
    const magnitude = i8x16.splat(0x7f);
    const first = i8x16.splat(<i8>codec.firstSpecial);
    const specials = i8x16.splat(<i8>codec.specials);
    const nan = i8x16.splat(<i8>codec.nanCode);
    for (const end = codes + count; codes !== end; codes += 16) {
      const sixteen = v128.load(codes);
      const isSpecial = i8x16.sub_sat_u(specials, i8x16.sub(v128.and(sixteen, magnitude), first));
      found = v128.or(found, v128.or(isSpecial, i8x16.eq(sixteen, nan)));
    }
  } else {
    const magnitude = i16x8.splat(0x7fff);
    const largest = i16x8.splat(<i16>(codec.firstSpecial - 1));
    for (const end = codes + count * 2; codes !== end; codes += 16) {
      found = v128.or(found, i16x8.gt_s(v128.and(v128.load(codes), magnitude), largest));
    }
  }
  return v128.any_true(found) ? HAS_SPECIALS : 0;
}
