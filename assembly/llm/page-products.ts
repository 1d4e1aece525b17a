// Up to four rows of binary32 times the keys or the values of a page, with the sums in eight registers.

import { Care, Codec, Decoder as DecoderName } from "../abi";
import { Decoder } from "../decoders/decoder";
import { Bf16Decoder, E4m3Decoder, E5m2Decoder, F16Decoder, F32Decoder } from "../decoders/floats";
import { Four, One, Three, Two } from "../row-counts";
import { Simd } from "../simd";
import { MAX_HEAD_SIZE } from "./abi";
import { Pages } from "./pages";

/** From one row of `x` or of `sums` to the next. The gap keeps them in different cache sets. */
export const ROW_BYTES: u32 = MAX_HEAD_SIZE * 4 + 64;

class Quads {
  /** Loading early puts the quad's codes at the top of their lanes. They come out short of the codec's quick gain. */
  @inline static load<D extends Decoder>(row: usize, quad: u32, mask: v128): v128 {
    const decoder = changetype<D>(0);
    const codes = v128.load(row + Pages.quadOffset(decoder.bits(), quad));
    if (decoder.bits() === 32) return codes;
    if (isDefined(decoder.pair)) return decoder.column(Care.Quick, decoder.pair(Care.Quick, codes, codes, 1), 1, mask);
    else return decoder.column(Care.Quick, codes, 1, mask);
  }

  @inline static addPair(sums: usize, a: v128, b: v128): void {
    v128.store(sums, f32x4.add(v128.load(sums), a));
    v128.store(sums, f32x4.add(v128.load(sums, 16), b), 16);
  }
}

/** The four pairs of sums are four rows of 8 columns, two rows of 16, or one of 32. */
function addProducts<D extends Decoder, Count>(x: usize, steps: u32, codes: usize, columns: u32, sums: usize): void {
  const rows = changetype<Count>(0).rows();
  const bits = changetype<D>(0).bits();
  const mask = changetype<D>(0).columnMask(Care.Quick);
  const codeRowBytes = (columns * bits) / 8;
  const quads: u32 = rows === 1 ? 8 : rows === 2 ? 4 : 2;
  const end = x + steps * 4;
  // The codes are read down their columns, in bursts that the CPU cannot foresee. So those that follow are touched in order.
  let ahead = codes + steps * codeRowBytes;
  let touched: u32 = 0;
  for (let quad: u32 = 0; quad < columns / 4; quad += quads, sums += quads * 16) {
    let a0 = f32x4.splat(0);
    let a1 = a0;
    let a2 = a0;
    let a3 = a0;
    let b0 = a0;
    let b1 = a0;
    let b2 = a0;
    let b3 = a0;
    let row = codes + Pages.quadOffset(bits, quad) - (4 - bits / 8);
    let at = x;
    do {
      const first = v128.load32_splat(at);
      let a = Quads.load<D>(row, 0, mask);
      let b = Quads.load<D>(row, 1, mask);
      a0 = Simd.madd(first, a, a0);
      b0 = Simd.madd(first, b, b0);
      const second = rows > 1 ? v128.load32_splat(at, ROW_BYTES) : first;
      if (rows === 1) {
        a = Quads.load<D>(row, 2, mask);
        b = Quads.load<D>(row, 3, mask);
      }
      a1 = Simd.madd(second, a, a1);
      b1 = Simd.madd(second, b, b1);
      // Never taken. The branch keeps older V8 from hoisting all the loads and running out of registers.
      if (at === end) break;
      const third = rows > 2 ? v128.load32_splat(at, 2 * ROW_BYTES) : first;
      if (rows <= 2) {
        a = Quads.load<D>(row, quads / 2, mask);
        b = Quads.load<D>(row, quads / 2 + 1, mask);
      }
      a2 = Simd.madd(third, a, a2);
      b2 = Simd.madd(third, b, b2);
      if (rows !== 3) {
        const fourth = rows > 3 ? v128.load32_splat(at, 3 * ROW_BYTES) : second;
        if (rows === 1) {
          a = Quads.load<D>(row, 6, mask);
          b = Quads.load<D>(row, 7, mask);
        }
        a3 = Simd.madd(fourth, a, a3);
        b3 = Simd.madd(fourth, b, b3);
      }
      touched |= load<u32>(ahead);
      ahead += (quads * bits) / 2;
      row += codeRowBytes;
      at += 4;
    } while (at !== end);
    Quads.addPair(sums, a0, b0);
    const toSecond: u32 = rows === 1 ? 32 : ROW_BYTES;
    const toThird: u32 = rows <= 2 ? quads * 8 : 2 * ROW_BYTES;
    Quads.addPair(sums + toSecond, a1, b1);
    Quads.addPair(sums + toThird, a2, b2);
    if (rows !== 3) Quads.addPair(sums + toSecond + toThird, a3, b3);
  }
  store<u32>(x + ROW_BYTES - 4, touched);
}

function addRows<D extends Decoder>(rows: u32, x: usize, steps: u32, codes: usize, columns: u32, sums: usize): void {
  if (rows === 4) addProducts<D, Four>(x, steps, codes, columns, sums);
  else if (rows === 3) addProducts<D, Three>(x, steps, codes, columns, sums);
  else if (rows === 2) addProducts<D, Two>(x, steps, codes, columns, sums);
  else addProducts<D, One>(x, steps, codes, columns, sums);
}

/** sums[rows, columns] += x[rows, steps] · codes[steps, columns], where `columns` is a multiple of 32. */
export function addPageProducts(
  codec: Codec,
  rows: u32,
  x: usize,
  steps: u32,
  codes: usize,
  columns: u32,
  sums: usize,
): void {
  const decoder = codec.decoder;
  if (decoder === DecoderName.f16) addRows<F16Decoder>(rows, x, steps, codes, columns, sums);
  else if (decoder === DecoderName.bf16) addRows<Bf16Decoder>(rows, x, steps, codes, columns, sums);
  else if (decoder === DecoderName.e4m3) addRows<E4m3Decoder>(rows, x, steps, codes, columns, sums);
  else if (decoder === DecoderName.e5m2) addRows<E5m2Decoder>(rows, x, steps, codes, columns, sums);
  else addRows<F32Decoder>(rows, x, steps, codes, columns, sums);
}
