// How an engine treats its event loop, and how it fares with too many threads.

import { race } from "../../dist/bench/timing.js";
import { gaussian } from "../../dist/core/random.js";
import { type AsyncOptions, createEngine } from "../../dist/index.js";
import { coreCount } from "../../dist/runtime/host.js";
import { ROW_COUNTS } from "../workload.ts";

export interface Steadiness {
  /** The worst over products and quantizations of a second or more, on one thread and on all, in milliseconds. */
  readonly timerLateness: number;
  readonly abortDelay: number;
  /** For each of `ROW_COUNTS`, the rate with twice as many threads as cores, over the best of any count. */
  readonly crowded: readonly number[];
}

const SIZE = 4096;
const TIMER_MILLISECONDS = 10;
type Call = (options: AsyncOptions) => Promise<unknown>;

async function timerLateness(call: Call): Promise<number> {
  let [last, worst] = [performance.now(), 0];
  const tick = (): void => {
    worst = Math.max(worst, performance.now() - last - TIMER_MILLISECONDS);
    last = performance.now();
  };
  const timer = setInterval(tick, TIMER_MILLISECONDS);
  await call({});
  clearInterval(timer);
  tick();
  return worst;
}

/** From when the abort was due, so that a busy event loop counts too. */
async function abortDelay(call: Call, after: number): Promise<number> {
  const due = performance.now() + after;
  const isAborted = await call({ signal: AbortSignal.timeout(after) }).then(
    () => false,
    (error) => error.name === "TimeoutError",
  );
  if (!isAborted) throw new Error("the call was not aborted");
  return performance.now() - due;
}

async function crowding(values: Float32Array, rounds: number): Promise<number[]> {
  const cores = coreCount();
  const engines = await Promise.all([1, cores, 2 * cores].map((threads) => createEngine({ threads })));
  const weights = engines.map((engine) => engine.quantize(values, { shape: [SIZE, SIZE], format: "mxfp4" }));
  const shares: number[] = [];
  for (const m of ROW_COUNTS) {
    const x = values.subarray(0, m * SIZE);
    const tasks = engines.map((engine, i) => ({ name: `${i}`, work: 1, run: () => engine.matmul(x, weights[i]) }));
    const rates = Object.values(await race(tasks, rounds));
    shares.push(rates[2] / Math.max(...rates));
  }
  for (const engine of engines) engine.dispose();
  return shares;
}

/** The async calls come first, so that they include code that is still cold. */
export async function measureSteadiness(rounds: number): Promise<Steadiness> {
  const values = gaussian(SIZE * SIZE, 1);
  const many = new Float32Array(16 * values.length);
  for (let at = 0; at < many.length; at += values.length) many.set(values, at);
  const [lateness, delays]: number[][] = [[], []];
  for (const threads of [1, coreCount()]) {
    const engine = await createEngine({ threads });
    const w = engine.quantize(values, { shape: [SIZE, SIZE], format: "mxfp4" });
    const calls: Call[] = [
      (options) => engine.matmulAsync(values, w, options),
      (options) =>
        engine.quantizeAsync(many, { shape: [16 * SIZE, SIZE], format: "nvfp4", scale: "search", ...options }),
    ];
    for (const call of calls) {
      lateness.push(await timerLateness(call));
      for (const after of [20, 90, 160]) delays.push(await abortDelay(call, after));
    }
    engine.dispose();
  }
  return {
    timerLateness: Math.max(...lateness),
    abortDelay: Math.max(...delays),
    crowded: await crowding(values, rounds),
  };
}
