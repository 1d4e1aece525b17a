import { E2M1, valueTable } from "../formats/elements.ts";
import { FORMATS, type FormatName, scaleBytes } from "../formats/formats.ts";
import type { Engine } from "./engine.ts";
import type { Activations } from "./matmul.ts";

const N = 64;
const K = 32;
const SCALE_OF_ONE: Record<FormatName, number> = { mxfp4: 127, nvfp4: 0x38 };
/** Row counts that between them reach every kernel with a byte dot product, and both kinds of float kernel. */
const ROW_COUNTS: [Activations, number[]][] = [
  ["int8", [1, 2, 3, 5, 9, 10, 11]],
  ["auto", [1]],
  ["f32", [1, 4]],
];
const MOST_ROWS = 11;

/**
 * Whether the real kernels give known answers. Some engines accept relaxed SIMD and then miscompile it, in ways that
 * depend on the surrounding code. All numbers here are small and whole, so every mode must be exact.
 */
export function passesSelfTest(engine: Engine): boolean {
  const table = valueTable(E2M1);
  const elements = new Uint8Array((N * K) / 2).map((_, i) => i * 37 + (i >> 4));
  const x = new Float32Array(MOST_ROWS * K).map((_, i) => (i % K === 0 ? -127 : ((i * 73) % 255) - 127));
  const expected = new Float32Array(MOST_ROWS * N).map((_, i) => {
    const [xRow, wRow] = [Math.floor(i / N) * K, (i % N) * K];
    let sum = 0;
    for (let k = 0; k < K; k++) sum += x[xRow + k] * table[(elements[(wRow + k) >> 1] >> (4 * (k & 1))) & 15];
    return sum;
  });

  return Object.values(FORMATS).every((format) => {
    const scales = new Uint8Array(scaleBytes(format, N * K)).fill(SCALE_OF_ONE[format.name]);
    const w = engine.fromParts({ format: format.name, shape: [N, K], elements, scales });
    const isRight = (activations: Activations, m: number): boolean =>
      engine.matmul(x.subarray(0, m * K), w, { activations }).every((value, i) => value === expected[i]);
    const passes = ROW_COUNTS.every(([activations, counts]) => counts.every((m) => isRight(activations, m)));
    w.dispose();
    return passes;
  });
}
