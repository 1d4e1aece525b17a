// Conversions of up to CHUNK_BLOCKS blocks that lie in order in a thread's scratch memory.

import { BLOCK, CHUNK_BLOCKS, Matrix, ScaleRule } from "./abi";
import { Format, Tables } from "./formats/format";
import { BLOCK_BYTES, gather, Layout } from "./layout";
import { Bf16, Magnitudes, Simd } from "./simd";

/** Loops that take several blocks or bytes at a time run past the end of each array by less than this. */
const SLACK = 64;
const VALUE_BYTES = CHUNK_BLOCKS * BLOCK * 4 + SLACK;
const ELEMENT_BYTES = CHUNK_BLOCKS * BLOCK_BYTES + SLACK;
const SCALE_CODE_BYTES = CHUNK_BLOCKS * 2 + SLACK;
const SCALE_BYTES = CHUNK_BLOCKS * 2 * 4 + SLACK;
export const CHUNK_BYTES = VALUE_BYTES + ELEMENT_BYTES + SCALE_CODE_BYTES + SCALE_BYTES;

/** The arrays of the chunk at an address. */
export class Chunk {
  @inline static values(chunk: usize): usize {
    return chunk;
  }

  @inline static elements(chunk: usize): usize {
    return chunk + VALUE_BYTES;
  }

  @inline static scaleCodes(chunk: usize): usize {
    return Chunk.elements(chunk) + ELEMENT_BYTES;
  }

  /** A binary32 for each group. */
  @inline static scales(chunk: usize): usize {
    return Chunk.scaleCodes(chunk) + SCALE_CODE_BYTES;
  }
}

class Sixteen {
  @inline static encode<F extends Format>(values: usize, factor: v128): v128 {
    const format = changetype<F>(0);
    return format.encode(
      format.unscale(v128.load(values), factor),
      format.unscale(v128.load(values, 16), factor),
      format.unscale(v128.load(values, 32), factor),
      format.unscale(v128.load(values, 48), factor),
    );
  }

  @inline static decode<F extends Format>(
    values: usize,
    lowTable: v128,
    highTable: v128,
    codes: v128,
    scale: v128,
  ): void {
    const low = changetype<F>(0).lookUp(lowTable, codes);
    const high = changetype<F>(0).lookUp(highTable, codes);
    const first = Simd.zipBytes(low, high, 0);
    const second = Simd.zipBytes(low, high, 1);
    v128.store(values, f32x4.mul(Bf16.widen(first, 0), scale));
    v128.store(values, f32x4.mul(Bf16.widen(first, 1), scale), 16);
    v128.store(values, f32x4.mul(Bf16.widen(second, 0), scale), 32);
    v128.store(values, f32x4.mul(Bf16.widen(second, 1), scale), 48);
  }
}

/** Quantizes binary32 `values` into the chunk's elements and scale codes. May read three groups past the last. */
export function encodeChunk<F extends Format>(
  chunk: usize,
  count: u32,
  values: usize,
  rule: ScaleRule,
  tensorScale: f32,
): void {
  const format = changetype<F>(0);
  const groups = Layout.groups<F>();
  const tensorScales = f32x4.splat(tensorScale);
  let factors = Chunk.scales(chunk);
  for (let group: u32 = 0; group < count * groups; group += 4) {
    const largest = Magnitudes.ofFourGroups(values + group * format.group() * 4, format.group());
    const codes = format.chooseScales(largest, rule, tensorScales);
    const shorts = i16x8.narrow_i32x4_s(codes, codes);
    v128.store32_lane(Chunk.scaleCodes(chunk) + group, i8x16.narrow_i16x8_u(shorts, shorts), 0);
    v128.store(factors + group * 4, format.factors(codes, tensorScales));
  }
  for (let to = Chunk.elements(chunk); count > 0; count--, to += BLOCK_BYTES, values += 128, factors += groups * 4) {
    const first = Sixteen.encode<F>(values, v128.load32_splat(factors));
    const second = Sixteen.encode<F>(values + 64, v128.load32_splat(factors + (groups - 1) * 4));
    v128.store(to, format.pack(first, second));
  }
}

/** Fills the chunk's elements and scale codes from a matrix. */
export function gatherChunk<F extends Format>(chunk: usize, matrix: Matrix, first: u32, count: u32): void {
  gather<F>(matrix, first, count, Chunk.elements(chunk), Chunk.scaleCodes(chunk));
}

/** Fills the chunk's scales from its scale codes. */
export function decodeScales<F extends Format>(chunk: usize, count: u32, tensorScale: f32): void {
  const format = changetype<F>(0);
  const tensorScales = f32x4.splat(tensorScale);
  for (let group: u32 = 0; group < count * Layout.groups<F>(); group += 8) {
    const loaded = format.loadScales(Chunk.scaleCodes(chunk) + group);
    v128.store(Chunk.scales(chunk) + group * 4, format.scales(loaded, 0, tensorScales));
    v128.store(Chunk.scales(chunk) + group * 4, format.scales(loaded, 1, tensorScales), 16);
  }
}

/** Writes the chunk's elements, times its scales or else in the format's integer units, to `values` as binary32. */
export function decodeElements<F extends Format>(
  chunk: usize,
  count: u32,
  tables: usize,
  scaled: bool,
  values: usize,
): void {
  const format = changetype<F>(0);
  const low = Tables.lowBytes(tables);
  const high = Tables.highBytes(tables);
  const mask = format.mask();
  let firstScale = f32x4.splat(<f32>1 / Tables.unit(tables));
  let secondScale = firstScale;
  let scales = Chunk.scales(chunk);
  for (let from = Chunk.elements(chunk); count > 0; count--, from += BLOCK_BYTES, values += 128) {
    if (scaled) {
      firstScale = v128.load32_splat(scales);
      scales += Layout.groups<F>() * 4;
      secondScale = v128.load32_splat(scales - 4);
    }
    const packed = v128.load(from);
    const even = format.codes(mask, packed, 0);
    const odd = format.codes(mask, packed, 1);
    Sixteen.decode<F>(values, low, high, Simd.zipBytes(even, odd, 0), firstScale);
    Sixteen.decode<F>(values + 64, low, high, Simd.zipBytes(even, odd, 1), secondScale);
  }
}

/** Dequantizes `count` blocks of a matrix to `values`. */
export function decodeBlocks<F extends Format>(
  chunk: usize,
  matrix: Matrix,
  first: u32,
  count: u32,
  values: usize,
): void {
  gatherChunk<F>(chunk, matrix, first, count);
  decodeScales<F>(chunk, count, matrix.tensorScale);
  decodeElements<F>(chunk, count, matrix.tables, true, values);
}
