// The definition of a product, and of its error.

import { roundToBf16 } from "./elements.ts";
import { DEFINITIONS, dequantize, largest, quantize } from "./formats.ts";

/** The binary64 product, and for each row of x the size that the contract measures its error against. */
export function product(x, w, k) {
  const [m, n] = [x.length / k, w.length / k];
  const y = new Float64Array(m * n);
  const sizes = [];
  for (let row = 0; row < m; row++) {
    let terms = 0;
    let outputs = 0;
    for (let column = 0; column < n; column++) {
      let sum = 0;
      for (let i = 0; i < k; i++) {
        const term = x[row * k + i] * w[column * k + i];
        sum += term;
        terms += term * term;
      }
      y[row * n + column] = sum;
      outputs += sum * sum;
    }
    sizes.push(Math.sqrt(Math.max(terms, outputs)));
  }
  return { y, sizes, n };
}

/** The contract's error, for the worst row. */
export function worstError(got, { y, sizes, n }) {
  const errors = sizes.map((size, row) => {
    let squares = 0;
    for (let i = row * n; i < (row + 1) * n; i++) squares += (got[i] - y[i]) ** 2;
    return squares === 0 ? 0 : Math.sqrt(squares) / size;
  });
  return errors.reduce((worst, error) => Math.max(worst, error), 0);
}

function roundToInt8(row) {
  let step = 0;
  return row.map((x, i) => {
    if (i % 32 === 0) step = largest(row.subarray(i, i + 32)) / 127;
    return step === 0 ? 0 : Math.round(x / step) * step;
  });
}

/** `x` and the weights as an activation mode sees them. */
export function operands(mode, x, parts) {
  const w = dequantize(parts);
  const k = parts.shape.at(-1);
  if (mode === "bf16") return [x.map(roundToBf16), w.map(roundToBf16)];
  if (mode === "auto" || mode === "f32") return [x, w];
  const block = Array.isArray(parts.block) && !DEFINITIONS[mode]?.width ? [1, 128] : undefined;
  const rounded = new Float32Array(x.length);
  for (let start = 0; start < x.length; start += k) {
    const row = x.subarray(start, start + k);
    rounded.set(mode === "int8" ? roundToInt8(row) : dequantize(quantize(row, k, mode, { block })), start);
  }
  return [rounded, w];
}

/** Of each of `count` matrices with so many rows. */
export function transposed(values, rows, count = 1) {
  const size = values.length / count;
  return values.map((_, at) => values[at - (at % size) + (at % rows) * (size / rows) + Math.floor((at % size) / rows)]);
}
