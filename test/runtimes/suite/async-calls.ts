// Async calls, on an engine with a given number of threads.

import { assert, expectRejection, expectSame } from "../../support/assertions.ts";
import { createEngine } from "./host.ts";
import { RECIPE, STORED, WEIGHTS, X, Y } from "./sample.ts";

const start = (threads) => createEngine({ threads, simd: "plain" });

/** Each call takes a large part of a second, if it is left to finish. */
function longCalls(engine) {
  const w = engine.quantize(WEIGHTS, RECIPE);
  const values = new Float32Array(2 ** 24).fill(1.3);
  return [
    (options) => engine.matmulAsync(values.subarray(0, 2 ** 23), w, options),
    (options) => engine.quantizeAsync(values, { shape: [4096, 4096], format: "nvfp4", scale: "search", ...options }),
  ];
}

export const ASYNC_CALLS = {
  async "a timer runs during a call, and can abort it"(threads) {
    using engine = await start(threads);
    for (const call of longCalls(engine)) {
      const before = engine.info.bytesInUse;
      const controller = new AbortController();
      let reached = 0;
      const onProgress = (share) => {
        if (reached === 0 && share > 0) setTimeout(() => controller.abort(new Error("enough")));
        reached = share;
      };
      await expectRejection(call({ signal: controller.signal, onProgress }), /^Error: enough$/);
      assert(reached > 0 && reached < 0.9, `it ended at ${reached}`);
      assert(engine.info.bytesInUse === before, "memory was left in use");
    }
  },

  async "progress rises from 0 to 1"(threads) {
    using engine = await start(threads);
    const shares = [];
    const w = await engine.quantizeAsync(WEIGHTS, { ...RECIPE, onProgress: (share) => shares.push(share) });
    expectSame(await engine.matmulAsync(X, w, { onProgress: (share) => shares.push(2 + share) }), Y);
    expectSame(shares.filter(Number.isInteger), [0, 1, 2, 3]);
    expectSame(
      shares,
      [...new Set(shares)].sort((a, b) => a - b),
    );
  },

  async "overlapping calls are each right, though their tensor is disposed of"(threads) {
    using engine = await start(threads);
    const w = engine.quantize(WEIGHTS, RECIPE);
    const overwrite = () => engine.quantize(new Float32Array(WEIGHTS.length), RECIPE).dispose();
    const products = [1, 2, 3].map(() => engine.matmulAsync(X, w, { onProgress: overwrite }));
    const quantized = engine.quantizeAsync(WEIGHTS, { ...RECIPE, onProgress: overwrite });
    expectSame(engine.matmul(X, w), Y);
    w.dispose();
    for (const y of await Promise.all(products)) expectSame(y, Y);
    using twin = await quantized;
    expectSame(twin.dequantize(), STORED);
    assert(engine.info.bytesInUse === twin.byteLength, "memory was left in use");
  },

  async "a call that is waiting is aborted before the one ahead of it ends"(threads) {
    using engine = await start(threads);
    const [call] = longCalls(engine);
    const [first, second] = [new AbortController(), new AbortController()];
    const ahead = call({ signal: first.signal });
    const waiting = call({ signal: second.signal });
    second.abort();
    await expectRejection(waiting, /^AbortError/);
    first.abort();
    await expectRejection(ahead, /^AbortError/);
  },

  async "disposing of the engine rejects its calls"(threads) {
    const engine = await start(threads);
    const onProgress = (share) => share > 0 && engine.dispose();
    const calls = longCalls(engine).map((call) => call({ onProgress }));
    await Promise.all(calls.map((call) => expectRejection(call, /^TypeError: the engine has been disposed of$/)));
  },
};
