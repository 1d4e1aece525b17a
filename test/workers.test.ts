// Workers that are killed, are late or never answer. test/runtimes has the faults that every host can show.

import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { gaussian } from "../src/core/random.ts";
import { createEngine } from "../src/index.ts";
import { expectSame } from "./support/assertions.ts";
import { sabotagedWorker } from "./support/sabotage.ts";

const folder = mkdtempSync(join(tmpdir(), "narrowfloat-"));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.restoreAllMocks().useRealTimers());

function workerFile(source) {
  writeFileSync(join(folder, "worker.cjs"), source);
  return join(folder, "worker.cjs");
}

const recipe = { shape: [1024, 1024], format: "mxfp4" };
const [weights, x] = [gaussian(2 ** 20, 1), gaussian(2 ** 20, 2)];
const healthy = await createEngine({ threads: 1 });
const parts = healthy.quantize(weights, recipe).toParts();
const y = healthy.matmul(x, healthy.fromParts(parts));

/** Every worker that is sent a message from now on. */
function watchWorkers() {
  const spy = vi.spyOn(Worker.prototype, "postMessage");
  return () => [...new Set(spy.mock.contexts)];
}

test.each([1, 2, 4])("an async call survives the killing of %i of its workers", async (count) => {
  const workers = watchWorkers();
  using engine = await createEngine({ threads: 4 });
  const onProgress = (share) =>
    share > 0.2 &&
    workers()
      .slice(0, count)
      .map((worker) => worker.terminate());
  expectSame(await engine.matmulAsync(x, engine.fromParts(parts), { onProgress }), y);
  await expect.poll(() => engine.info.threads).toBe(Math.max(1, 4 - count));
  expect(engine.info.notes.at(-1)).toMatch(/: a worker .* \(it exited\)/);
});

/** Finds what a tile writes, and writes it again much later. */
const LATE_WRITES = `{
  const bytes = new Uint8Array(args[1].env.memory.buffer);
  const before = bytes.slice();
  kernel(...tile);
  const after = bytes.slice();
  sleep(4500);
  return after.forEach((byte, at) => byte === before[at] || (bytes[at] = byte));
}`;

test("a worker that finishes its tile after it was given up harms nothing", async () => {
  const real = readFileSync(new URL("../dist/worker.js", import.meta.url), "utf8");
  const workerUrl = workerFile(sabotagedWorker(real, LATE_WRITES));
  const workers = watchWorkers();
  const terminate = vi.spyOn(Worker.prototype, "terminate").mockResolvedValue(0);
  using engine = await createEngine({ threads: 2, workerUrl });
  const w = engine.fromParts(parts);
  // Each product differs from the last, so that a tile changes the memory that it writes.
  for (let turn = 0; engine.info.threads > 1; turn++) engine.matmul(gaussian(128 * 1024, turn), w);

  // These would take the place of the call's working memory.
  const zeros = new Float32Array(2 ** 16);
  const later = Array.from({ length: 64 }, () =>
    engine.fromParts({ format: "f32", shape: [2 ** 16], elements: zeros }),
  );
  await new Promise((resolve) => setTimeout(resolve, 3000));
  for (const tensor of later) expectSame(tensor.dequantize(), zeros);
  expectSame(engine.matmul(x, w), y);
  terminate.mockRestore();
  await workers()[0].terminate();
});

test("createEngine does not wait for ever for a worker", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  const starting = createEngine({ threads: 2, workerUrl: workerFile("setInterval(() => {}, 1000)") });
  await vi.waitUntil(() => vi.getTimerCount() > 0);
  vi.runAllTimers();
  using engine = await starting;
  expect(engine.info.notes.at(-1)).toBe("Running on 1 of 2 threads: a worker did not start (it gave no answer).");
  expectSame(engine.matmul(x, engine.fromParts(parts)), y);
});
