// Much memory, many calls and many engines.

import { gaussian, seededUniform } from "../../../src/core/random.ts";
import { assert, expectSame } from "../../support/assertions.ts";
import { builtIn, createEngine, pause } from "./host.ts";
import { RECIPE, WEIGHTS, X, Y } from "./sample.ts";

/** Two small recipes, one that the threads share, and one long enough to go to the background. */
const MIXED = [
  { shape: [5, 40], format: "fp8-e4m3", rows: 1 },
  { shape: [70, 100], format: "nvfp4", rows: 3 },
  { shape: [512, 512], format: "mxfp4", rows: 1 },
  { shape: [520, 512], format: "hif4", rows: 17 },
];

async function mixedCases() {
  using engine = await createEngine({ threads: 1 });
  return MIXED.flatMap(({ rows, ...recipe }) =>
    [1, 2].map((seed) => {
      const [n, k] = recipe.shape;
      const [values, x] = [gaussian(n * k, seed), gaussian(rows * k, seed)];
      return { recipe, values, x, y: engine.matmul(x, engine.quantize(values, recipe)) };
    }),
  );
}

/** Threads and resident bytes, where the host can tell. */
function usage() {
  const files = builtIn("node:fs");
  return files && { threads: files.readdirSync("/proc/self/task").length, bytes: process.memoryUsage.rss() };
}

export const ENDURANCE = {
  async "one engine holds 6 GiB, and reuses what is freed"() {
    using engine = await createEngine({ threads: 2 });
    const [n, k] = [16384, 8192];
    const elements = new Uint16Array(n * k);
    const x = new Float32Array(2 * k).map((_, i) => (i % 7) + 1);
    // Row r of tensor t has one weight, 2^t, in column r + t.
    const make = (t) => {
      const setWeights = (code) => {
        for (let row = 0; row < n; row++) elements[row * k + ((row + t) % k)] = code;
      };
      setWeights((127 + t) << 7);
      const tensor = engine.fromParts({ format: "bf16", shape: [n, k], elements });
      setWeights(0);
      return tensor;
    };
    const productOf = (t) => new Float32Array(2 * n).map((_, i) => 2 ** t * x[Math.floor(i / n) * k + ((i + t) % k)]);
    // Thirteen fill a memory, so tensors 8 to 12 lie above its 2 GiB mark.
    const tensors = Array.from({ length: 24 }, (_, t) => make(t));
    assert(engine.info.bytesInUse >= 6 * 2 ** 30, `it holds ${engine.info.bytesInUse} bytes`);
    const stored = engine.quantize(x, { shape: [2, k], format: "bf16" });
    for (const [t, w] of tensors.entries()) expectSame(engine.matmul(t % 2 ? x : stored, w), productOf(t));
    expectSame(await engine.matmulAsync(x, tensors[12]), productOf(12));
    expectSame(tensors[12].dequantize({ rows: [n - 1, n] }).subarray(10, 13), [0, 2 ** 12, 0]);

    const before = usage();
    for (const t of [3, 11, 20]) tensors[t].dispose();
    for (const t of [30, 31, 32]) expectSame(engine.matmul(x, make(t)), productOf(t));
    assert(!before || usage().bytes - before.bytes < 2 ** 27, "freed memory was not reused");
  },

  async "100,000 mixed calls on 4 threads"() {
    const cases = await mixedCases();
    using engine = await createEngine({ threads: 4, memoryBytes: 2 ** 24 });
    const uniform = seededUniform(2027);
    const pick = (list) => Math.floor(uniform() * list.length);
    const [live, pending, controllers, failures] = [[], new Set(), [], []];
    const counts = { finished: 0, aborted: 0 };
    const track = (call, use) => {
      const controller = new AbortController();
      const promise = call({ signal: controller.signal })
        .then((result) => use(result, counts.finished++))
        .catch((error) => (error === controller.signal.reason ? counts.aborted++ : failures.push(error)))
        .finally(() => pending.delete(promise));
      pending.add(promise);
      if (uniform() < 0.2) controllers.push(controller);
    };
    const multiply = ([w, { x, y }]) => expectSame(engine.matmul(x, w), y);
    const multiplyLater = ([w, { x, y }]) =>
      track(
        (options) => engine.matmulAsync(x, w, options),
        (got) => expectSame(got, y),
      );
    const create = (item) => live.push([engine.quantize(item.values, item.recipe), item]);
    const createLater = (item) =>
      track(
        (options) => engine.quantizeAsync(item.values, { ...item.recipe, ...options }),
        (w) => live.push([w, item]),
      );

    for (let call = 0; call < 100_000 && failures.length === 0; call++) {
      const choice = uniform();
      if (live.length === 0 || choice < 0.16) (uniform() < 0.5 ? create : createLater)(cases[pick(cases)]);
      else if (choice < 0.16 + live.length / 600) live.splice(pick(live), 1)[0][0].dispose();
      else (uniform() < 0.6 ? multiply : multiplyLater)(live[pick(live)]);
      if (uniform() < 0.2) controllers.shift()?.abort();
      while (pending.size > 3) await Promise.race(pending);
    }
    await Promise.all(pending);
    if (failures.length > 0) throw failures[0];
    assert(counts.finished > 10_000 && counts.aborted > 1000, JSON.stringify(counts));
    for (const [w] of live) w.dispose();
    expectSame([engine.info.bytesInUse, engine.info.threads], [0, 4]);
  },

  async "200 engines leave no threads or memory behind"() {
    const ballast = { format: "bf16", shape: [4096, 4096], elements: new Uint16Array(2 ** 24).fill(1) };
    const cycle = async () => {
      using engine = await createEngine({ threads: 2, simd: "plain" });
      engine.fromParts(ballast);
      expectSame(await engine.matmulAsync(X, engine.quantize(WEIGHTS, RECIPE)), Y);
      expectSame([engine.info.threads, ...engine.info.notes], [2]);
    };
    await pause(500, await cycle());
    const before = usage();
    for (let turn = 0; turn < 200; turn++) await cycle();
    await pause(1000);
    const after = usage();
    // Together they held 7 GB. No collection is forced, so the last few may linger.
    const isClean = !before || (after.threads <= before.threads + 2 && after.bytes < before.bytes + 2 ** 29);
    assert(isClean, `from ${JSON.stringify(before)} to ${JSON.stringify(after)}`);
  },
};
