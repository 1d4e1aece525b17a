import type { Matrix } from "../../dist/bench/contender.js";

export interface Int4Matrix {
  /** Two codes a byte, the even column in the low nibble. */
  readonly nibbles: Uint8Array;
  readonly scales: Float32Array;
  weight(n: number, k: number): number;
}

/** Symmetric 4-bit integers with one scale per `group` values. A code is its integer plus `zero`, modulo 16. */
export function quantizeInt4({ values, k }: Matrix, group: number, zero: number): Int4Matrix {
  const nibbles = new Uint8Array(values.length / 2);
  const scales = new Float32Array(values.length / group);
  const integer = (index: number): number => Math.round(values[index] / scales[Math.floor(index / group)]);
  for (let start = 0; start < values.length; start += group) {
    let largest = 0;
    for (let i = start; i < start + group; i++) largest = Math.max(largest, Math.abs(values[i]));
    scales[start / group] = largest / 7;
    for (let i = start; i < start + group; i++) nibbles[i >> 1] |= ((integer(i) + zero) & 15) << (4 * (i & 1));
  }
  return {
    nibbles,
    scales,
    weight: (row, column) => integer(row * k + column) * scales[Math.floor((row * k + column) / group)],
  };
}
