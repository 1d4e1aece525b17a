// NVIDIA's order of block scales for Blackwell kernels: tiles of 128 rows by 4 columns, padded with zeros.

import { checkArray, checkInteger } from "../core/arguments.ts";
import { MAX_DIMENSION } from "../core/shape.ts";

function swizzledLength(rows: number, columns: number): number {
  checkInteger("rows", rows, 1, MAX_DIMENSION);
  checkInteger("columns", columns, 1, MAX_DIMENSION);
  return 512 * Math.ceil(rows / 128) * Math.ceil(columns / 4);
}

function eachPlace(rows: number, columns: number, move: (linear: number, swizzled: number) => void): void {
  for (let row = 0; row < rows; row++) {
    const start = 512 * (row >> 7) * Math.ceil(columns / 4) + 16 * (row & 31) + 4 * ((row >> 5) & 3);
    for (let column = 0; column < columns; column++)
      move(row * columns + column, start + 512 * (column >> 2) + (column & 3));
  }
}

/** From the row-major scale codes of parts, with `columns` blocks in each row, to the 128×4 order. */
export function swizzleScales(scales: Uint8Array, rows: number, columns: number): Uint8Array {
  const length = swizzledLength(rows, columns);
  checkArray("scales", scales, "Uint8Array", rows * columns, () => `for ${rows} rows of ${columns}`);
  const swizzled = new Uint8Array(length);
  eachPlace(rows, columns, (from, to) => (swizzled[to] = scales[from]));
  return swizzled;
}

/** The reverse. */
export function unswizzleScales(swizzled: Uint8Array, rows: number, columns: number): Uint8Array {
  checkArray(
    "swizzled",
    swizzled,
    "Uint8Array",
    swizzledLength(rows, columns),
    () => `for ${rows} rows of ${columns}, padded`,
  );
  const scales = new Uint8Array(rows * columns);
  eachPlace(rows, columns, (to, from) => (scales[to] = swizzled[from]));
  return scales;
}
