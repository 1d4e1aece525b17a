// npm run bench:train: a layer's three products under each recipe, beside three of onnxruntime-web's in binary32.
// The peer fixes its threads when it loads, so each count has a process of its own.

import { execFileSync } from "node:child_process";
import { race, type Task } from "../dist/bench/timing.js";
import { renderTable } from "../dist/cli/table.js";
import { gaussian } from "../dist/core/random.js";
import { RelativeError } from "../dist/formats/relative-error.js";
import { createEngine } from "../dist/index.js";
import { createLinear, RECIPES } from "../dist/train/index.js";
import { installed } from "../test/hosts/hosts.ts";
import { transposed } from "../test/reference/products.ts";
import { onnxruntime } from "./peers/onnxruntime.ts";

const [SIZE, BATCH] = [1024, 256];
const ROUNDS = 9;
const PEER = "onnxruntime-web";
const RUNS = [24, 20].flatMap((node) => [1, 2].map((threads) => ({ node, threads })));

/** Milliseconds for a step. The peer's right-hand sides are packed and its operands transposed beforehand, untimed. */
async function measure(threads: number): Promise<Record<string, number>> {
  const [weights, x, dy] = [gaussian(SIZE ** 2, 1, 0.03), gaussian(BATCH * SIZE, 2), gaussian(BATCH * SIZE, 3, 1e-3)];
  const { f32 } = onnxruntime(threads);
  const lefts = [x, dy, transposed(dy, BATCH)];
  const products = [
    await f32({ values: weights, n: SIZE, k: SIZE }).load(BATCH, 1),
    await f32({ values: transposed(weights, SIZE), n: SIZE, k: SIZE }).load(BATCH, 1),
    await f32({ values: transposed(x, BATCH), n: SIZE, k: BATCH }).load(SIZE, 1),
  ];
  async function peerStep(): Promise<Float32Array[]> {
    const results = [];
    for (const [index, product] of products.entries()) results.push(await product.run(lefts[index]));
    return results;
  }
  const want = await peerStep();
  const engine = await createEngine({ threads });
  const tasks: Task[] = Object.entries(RECIPES).map(([name, recipe]) => {
    const layer = createLinear(engine, weights, { shape: [SIZE, SIZE], recipe });
    const run = (): Float32Array[] => [layer.output(x), layer.inputGradient(dy), layer.weightGradient(dy, x)];
    const error = Math.max(...run().map((got, index) => new RelativeError().add(got, want[index]).value));
    if (!(error < (/fp4/.test(name) ? 0.25 : /8/.test(name) ? 0.07 : 0.003)))
      throw new Error(`${name} is off by ${error}`);
    return { name, work: 1e6, run };
  });
  const rates = await race([{ name: PEER, work: 1e6, isPeer: true, run: peerStep }, ...tasks], ROUNDS);
  return Object.fromEntries(Object.entries(rates).map(([name, rate]) => [name, 1 / rate]));
}

if (process.argv[2]) {
  console.log(JSON.stringify(await measure(Number(process.argv[2]))));
  process.exit();
}
const results: Record<string, number>[] = RUNS.map(({ node, threads }) =>
  JSON.parse(
    execFileSync(installed(`node${node}/bin/node`), ["--import", "tsx", import.meta.filename, String(threads)], {
      encoding: "utf8",
    }),
  ),
);
const cell = (times: Record<string, number>, name: string): string =>
  `${times[name].toFixed(0)} ms${name === PEER ? "" : ` (${(times[name] / times[PEER]).toFixed(2)})`}`;
const rows = Object.keys(results[0]).map((name) => [name, ...results.map((times) => cell(times, name))]);
console.log(renderTable(["", ...RUNS.map(({ node, threads }) => `Node ${node}, ${threads}`)], rows));
