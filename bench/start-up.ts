// What a new process pays. It must run before anything else has compiled the kernels.

import { median } from "../dist/bench/statistics.js";
import { gaussian } from "../dist/core/random.js";
import { createEngine } from "../dist/index.js";
import type { Score } from "./goals.ts";

const SIZE = 4096;
const ROWS = 128;

export async function scoreStartUp(threads: number): Promise<Score[]> {
  const values = gaussian(SIZE * SIZE, 1);
  const began = performance.now();
  const engine = await createEngine({ threads });
  const creation = performance.now() - began;

  const w = engine.quantize(values, { shape: [SIZE, SIZE], format: "mxfp4" });
  const [first, ...rest] = Array.from({ length: 8 }, () => {
    const start = performance.now();
    engine.matmul(values.subarray(0, ROWS * SIZE), w);
    return performance.now() - start;
  });
  engine.dispose();
  const later = median(rest);
  return [
    { what: `100 ms / createEngine (${creation.toFixed(0)} ms)`, ratio: 100 / creation, goal: 1 },
    { what: `later / first matmul (${later.toFixed(0)} / ${first.toFixed(0)} ms)`, ratio: later / first, goal: 0.5 },
  ];
}
