import { valueTable } from "../formats/elements.ts";
import { FORMATS } from "../formats/formats.ts";
import type { Engine } from "./engine.ts";
import type { Activations } from "./matmul.ts";

const N = 64;
const K = 32;
/** Between them, these reach every relaxed kernel: direct for one and two rows, and whole and partial panels. */
const CASES: readonly [Activations, number][] = [
  ["int8", 1],
  ["int8", 2],
  ["int8", 7],
  ["auto", 1],
  ["auto", 5],
  ["f32", 1],
  ["f32", 5],
];
const MOST_ROWS = 7;

/**
 * Whether the real kernels give known answers. Some engines accept relaxed SIMD and then miscompile it, in ways that
 * depend on the surrounding code. All numbers here are small and whole, so every mode must be exact.
 */
export function passesSelfTest(engine: Engine): boolean {
  const table = valueTable(FORMATS.mxfp4.element);
  const weights = new Float32Array(N * K).map((_, i) => table[(i + 5 * Math.floor(i / K) + (i >> 4)) % 16]);
  const x = new Float32Array(MOST_ROWS * K).map((_, i) => (i % K === 0 ? -127 : ((i * 73) % 255) - 127));
  const expected = new Float32Array(MOST_ROWS * N);
  for (let i = 0; i < expected.length; i++) {
    for (let k = 0; k < K; k++) expected[i] += x[Math.floor(i / N) * K + k] * weights[(i % N) * K + k];
  }
  const w = engine.quantize(weights, { shape: [N, K], format: "mxfp4" });
  const passes = CASES.every(([activations, m]) =>
    engine.matmul(x.subarray(0, m * K), w, { activations }).every((value, i) => value === expected[i]),
  );
  w.dispose();
  return passes;
}
