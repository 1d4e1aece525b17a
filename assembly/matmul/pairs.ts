// Lets `BytePairs` sum whole blocks of weights that could overflow it, but in real data seldom do.

import { BLOCK, PANEL } from "../abi";
import { Strip } from "./strip";

/** A block of weights that are expanded as bytes. */
export const BYTE_BLOCK_BYTES: u32 = BLOCK * PANEL;

/** With activations up to 128, the magnitudes in each half of a lane must add up to under 256. */
function fits(block: usize, offset: v128): bool {
  let a = i32x4.splat(0);
  let b = a;
  // Eight magnitudes of up to 31 fit a byte.
  for (const end = block + BYTE_BLOCK_BYTES; block !== end; block += 32) {
    a = i8x16.add(a, i8x16.abs(i8x16.sub(v128.load(block), offset)));
    b = i8x16.add(b, i8x16.abs(i8x16.sub(v128.load(block, 16), offset)));
  }
  return !v128.any_true(i16x8.shr_u(v128.or(i16x8.extadd_pairwise_i8x16_u(a), i16x8.extadd_pairwise_i8x16_u(b)), 8));
}

/**
 * Halves each block of an expanded strip that might overflow, and puts what remains of it in the same place after
 * `toRest` bytes. Returns a bit for each such block.
 */
export function halveLargeBlocks(strip: Strip, expanded: usize, toRest: u32): u32 {
  const offset = i8x16.splat(<i8>strip.codec.offset);
  let halved: u32 = 0;
  for (let block: u32 = 0; block < strip.blocks; block++, expanded += BYTE_BLOCK_BYTES) {
    if (fits(expanded, offset)) continue;
    halved |= 1 << block;
    for (let at = expanded; at !== expanded + BYTE_BLOCK_BYTES; at += 16) {
      const whole = v128.load(at);
      const half = i8x16.avgr_u(whole, offset);
      v128.store(at, half);
      v128.store(at + toRest, i8x16.add(i8x16.sub(whole, half), offset));
    }
  }
  return halved;
}
