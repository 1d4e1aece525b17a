// From a tile's sums to Y.

import { BLOCK, PANEL, Product } from "../abi";
import { QUIET_NAN } from "../constants";
import { Bf16, copy, Simd } from "../simd";

/** The usual case: whole panels of binary32, with nothing to add. */
function writePlainly(y: usize, panels: u32, sums: usize, stride: u32): void {
  const nan = v128.load32_splat(QUIET_NAN);
  for (const end = y + panels * PANEL * 4; y !== end; y += PANEL * 4, sums += stride) {
    const a = v128.load(sums);
    const b = v128.load(sums, 16);
    v128.store(y, v128.bitselect(a, nan, f32x4.eq(a, a)));
    v128.store(y, v128.bitselect(b, nan, f32x4.eq(b, b)), 16);
  }
}

/** Writes one row's share of Y. Its sums for each panel are `stride` bytes apart. */
export function writeRow(job: Product, index: u32, firstPanel: u32, panels: u32, sums: usize, stride: u32): void {
  const valueBytes = job.y.blockBytes / BLOCK;
  const rowStart = job.y.origin + load<u32>(job.rowList + index * 4) * job.y.rowBytes;
  const rowEnd = rowStart + job.y.rowBytes;
  const bias = job.bias;
  const planes = job.planes;
  if (planes === 1 && bias === 0 && valueBytes === 4) {
    writePlainly(rowStart + firstPanel * PANEL * 4, --panels, sums, stride);
    firstPanel += panels;
    sums += panels * stride;
    panels = 1;
  }
  for (let column = firstPanel * PANEL; panels > 0; panels--, column += PANEL, sums += stride) {
    let a = v128.load(sums);
    let b = v128.load(sums, 16);
    if (planes > 1) {
      a = f32x4.add(a, v128.load(sums, 32));
      b = f32x4.add(b, v128.load(sums, 48));
    }
    if (bias !== 0) {
      a = f32x4.add(a, v128.load(bias + column * 4));
      b = f32x4.add(b, v128.load(bias + column * 4, 16));
    }
    const y = rowStart + column * valueBytes;
    const to = y + PANEL * valueBytes <= rowEnd ? y : sums;
    if (valueBytes === 4) {
      v128.store(to, Simd.canonical(a));
      v128.store(to, Simd.canonical(b), 16);
    } else {
      v128.store(to, Bf16.narrow(a, b));
    }
    if (to !== y) copy(y, to, rowEnd - y);
  }
}
