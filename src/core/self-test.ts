import { FORMATS } from "../formats/formats.ts";
import type { Kernels } from "../runtime/binaries.ts";
import { Crew } from "../runtime/crew.ts";
import { LEAST_ARENA_BYTES, Runtime } from "../runtime/runtime.ts";
import { TUNINGS, type Tuning, tuningFor } from "../runtime/tuning.ts";
import { Engine } from "./engine.ts";
import { hasIntegers } from "./layout.ts";
import type { Activations } from "./matmul.ts";

const N = 64;
const K = 32;
/** The formats that take a byte dot product. */
const TESTED = Object.values(FORMATS).filter((format) => format.element.bits < 8 && hasIntegers(format));
/** Row counts that between them reach every kernel with a byte dot product, and both kinds of float kernel. */
const ROW_COUNTS: [Activations, number[]][] = [
  ["int8", [1, 2, 3, 5, 9, 10, 11]],
  ["auto", [1, 5]],
  ["f32", [1, 4]],
];
const MOST_ROWS = 11;

/**
 * Whether the real kernels give known answers. Some engines accept relaxed SIMD and then miscompile it, in ways that
 * depend on the surrounding code. All numbers here are small multiples of a power of two, so every mode must be exact.
 */
function passesSelfTest(engine: Engine): boolean {
  // The largest is 2688 / 256, which makes NVFP4's tensor scale a power of two.
  const weights = new Float32Array(N * K).map((_, i) => (((i * 37 + (i >> 4)) % 29) - 14) * 0.75);
  const x = new Float32Array(MOST_ROWS * K).map((_, i) => (i % K === 0 ? -127 : ((i * 73) % 255) - 127));

  return TESTED.every(({ name }) => {
    const w = engine.quantize(weights, { shape: [N, K], format: name });
    const stored = w.dequantize();
    const expected = new Float32Array(MOST_ROWS * N).map((_, i) => {
      const [xRow, wRow] = [Math.floor(i / N) * K, (i % N) * K];
      let sum = 0;
      for (let k = 0; k < K; k++) sum += x[xRow + k] * stored[wRow + k];
      return sum;
    });
    const isRight = (activations: Activations, m: number): boolean =>
      engine.matmul(x.subarray(0, m * K), w, { activations }).every((value, i) => value === expected[i]);
    const passes = ROW_COUNTS.every(([activations, counts]) => counts.every((m) => isRight(activations, m)));
    w.dispose();
    return passes;
  });
}

function testTunings(kernels: Kernels): Tuning | undefined {
  const runtime = new Runtime(kernels, new Crew(1), LEAST_ARENA_BYTES);
  const works = (tuning: Tuning): boolean => {
    runtime.tuning = tuning;
    return passesSelfTest(new Engine(runtime, []));
  };
  if (!works(TUNINGS.onlyBytes)) return undefined;
  const fastest = tuningFor(kernels.module, runtime.arenas[0].memory);
  return fastest === TUNINGS.onlyBytes || works(fastest) ? fastest : TUNINGS.onlyBytes;
}

/** The known faults are in code that is still cold, so each module is tested once. */
const verdicts = new WeakMap<WebAssembly.Module, Tuning | undefined>();

/** The fastest tuning of relaxed kernels that gives right answers, or undefined if they cannot be trusted. */
export function trustedTuning(kernels: Kernels): Tuning | undefined {
  if (!verdicts.has(kernels.module)) verdicts.set(kernels.module, testTunings(kernels));
  return verdicts.get(kernels.module);
}
