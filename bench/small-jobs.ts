// On one thread: small products and `dot` against large products.

import { race } from "../dist/bench/timing.js";
import { gaussian } from "../dist/core/random.js";
import { createEngine, type Engine, type FormatName } from "../dist/index.js";
import { expectNear } from "./conversions.ts";
import { FP4_FORMATS } from "./fp4.ts";
import type { Score } from "./goals.ts";
import { MODES, multiply } from "./modes.ts";

const LARGE = 4096;
const SMALL = 576;
const VECTOR = 1_000_000;

async function scoreFormat(engine: Engine, format: FormatName, values: Float32Array, rounds: number): Promise<Score[]> {
  const quantize = (...shape: number[]) =>
    engine.quantize(
      values.subarray(
        0,
        shape.reduce((a, b) => a * b),
      ),
      { shape, format },
    );
  const [large, small, a, b] = [quantize(LARGE, LARGE), quantize(SMALL, SMALL), quantize(VECTOR), quantize(VECTOR)];
  expectNear("dot", [engine.dot(a, b)], [a.dequantize().reduce((sum, value) => sum + value * value, 0)], 1e-5);

  const [largeX, smallX] = [values.slice(0, LARGE), values.slice(0, SMALL)];
  const rates = await race(
    [
      { name: "dot", work: VECTOR, run: () => engine.dot(a, b) },
      ...MODES.flatMap((mode) => [
        { name: `large ${mode}`, work: LARGE ** 2, run: () => multiply(engine, mode, largeX, large) },
        { name: `small ${mode}`, work: SMALL ** 2, run: () => multiply(engine, mode, smallX, small) },
      ]),
    ],
    rounds,
  );
  const score = (what: string, name: string, other: string, goal: number): Score => ({
    what: `${format} ${what} (${rates[name].toFixed(2)} / ${rates[other].toFixed(2)} G)`,
    ratio: rates[name] / rates[other],
    goal,
  });
  return [
    score("dot / large auto product", "dot", "large auto", 1 / 3),
    ...MODES.map((mode) => score(`${mode}, ${SMALL} x ${SMALL} / large`, `small ${mode}`, `large ${mode}`, 0.5)),
  ];
}

export async function scoreSmallJobs(rounds: number): Promise<Score[]> {
  const engine = await createEngine({ threads: 1 });
  const values = gaussian(LARGE ** 2, 1);
  const scores: Score[] = [];
  for (const format of FP4_FORMATS) scores.push(...(await scoreFormat(engine, format, values, rounds)));
  engine.dispose();
  return scores;
}
