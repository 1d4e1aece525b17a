// Hosts that refuse things, and workers that fail.

import { assert, expectMatch, expectRejection, expectSame } from "../../support/assertions.ts";
import { builtIn, createEngine, hasThreads, packageUrl, pause, readBytes, urlOf, withPatch } from "./host.ts";
import { RECIPE, STORED, WEIGHTS, X, Y } from "./sample.ts";

const withWorker = (name, threads) => createEngine({ threads, simd: "plain", workerUrl: urlOf(`workers/${name}.js`) });

async function expectWorking(engine, threads, note) {
  using w = engine.quantize(WEIGHTS, RECIPE);
  expectSame(engine.matmul(X, w), Y);
  expectSame(await engine.matmulAsync(X, w), Y);
  expectSame([engine.info.threads], [threads]);
  expectMatch(engine.info.notes.join(), note);
}

/** Runs `test` in a host that throws for a memory of which `isRefused` is true. */
function refusing(isRefused, test) {
  const Memory = new Proxy(WebAssembly.Memory, {
    construct(Real, [descriptor]) {
      if (isRefused(descriptor)) throw new RangeError("Out of memory");
      return new Real(descriptor);
    },
  });
  return withPatch(WebAssembly, "Memory", Memory, test);
}

const CALLS = {
  async matmul(engine, w) {
    // In place, so that a second attempt would show if the first had spoilt its input.
    const x = X.slice();
    expectSame(engine.matmul(x, w, { out: x }), Y);
  },
  matmulAsync: async (engine, w) => expectSame(await engine.matmulAsync(X, w), Y),
  async quantize(engine) {
    using tensor = engine.quantize(WEIGHTS, RECIPE);
    expectSame(tensor.dequantize(), STORED);
  },
  async quantizeAsync(engine) {
    using tensor = await engine.quantizeAsync(WEIGHTS, RECIPE);
    expectSame(tensor.dequantize(), STORED);
  },
};

async function surviveWorker(fault, call) {
  using healthy = await createEngine({ threads: 1 });
  using engine = await withWorker(fault, 2);
  using w = engine.fromParts(healthy.quantize(WEIGHTS, RECIPE).toParts());
  for (let turn = 0; turn < 1000 && engine.info.threads > 1; turn++) await CALLS[call](engine, w);
  assert(engine.info.bytesInUse === w.byteLength, "memory was left in use");
  await expectWorking(engine, 1, /^Running on 1 of 2 threads: a worker was lost/);
}

const WORKER_FAULTS = {
  ...Object.fromEntries(
    [
      ...Object.keys(CALLS).map((call) => ["throws", call]),
      ...["matmul", "matmulAsync"].flatMap((call) =>
        ["hangs", ...(builtIn("node:os") ? ["exits"] : [])].map((fault) => [fault, call]),
      ),
    ].map(([fault, call]) => [
      `a worker that ${fault} in ${call} costs only its thread`,
      () => surviveWorker(fault, call),
    ]),
  ),

  async "workers that cannot start leave one thread and a note"() {
    for (const [name, cause] of Object.entries({
      missing: /did not start/,
      broken: /did not start/,
      stale: /this version/,
    })) {
      using engine = await withWorker(name, 3);
      await expectWorking(engine, 1, cause);
    }
  },

  async "the exported files serve a host that cannot compile bytes"() {
    const module = await WebAssembly.compile(await readBytes(packageUrl("/wasm/plain-threads.wasm")));
    await withPatch(WebAssembly, "compile", undefined, async () => {
      using engine = await createEngine({ threads: 2, module, workerUrl: packageUrl("/worker.js") });
      await expectWorking(engine, 2, /^$/);
    });
  },

  "a host that refuses a large memory gets a smaller one": () =>
    refusing(
      ({ maximum }) => maximum > 5000,
      async () => {
        using engine = await createEngine({ threads: 2, simd: "plain" });
        await expectWorking(engine, 2, /^Using a memory of 256 MiB/);
      },
    ),

  "a host that refuses shared memory gets one thread": () =>
    refusing(
      ({ shared }) => shared,
      async () => {
        using engine = await createEngine({ threads: 2, simd: "plain" });
        await expectWorking(engine, 1, /no shared memory/);
      },
    ),
};

export const FAULTS = {
  ...(hasThreads && WORKER_FAULTS),

  async "a module for one thread runs on one"() {
    const module = await WebAssembly.compile(await readBytes(packageUrl("/wasm/plain.wasm")));
    using engine = await createEngine({ threads: 2, module });
    await expectWorking(engine, 1, hasThreads ? /-threads.wasm/ : /Cross-Origin-Embedder-Policy: require-corp/);
  },

  "a host with no memory to give gets a clear error": () =>
    refusing(
      () => true,
      () => expectRejection(createEngine({ simd: "plain" }), /^RangeError: out of memory/),
    ),

  async "a page's main thread never waits"() {
    const wait = typeof document === "undefined" ? Atomics.wait : () => assert(false, "it waited");
    await withPatch(Atomics, "wait", wait, async () => {
      using engine = await createEngine({ threads: 8, simd: "plain" });
      using w = engine.quantize(WEIGHTS, RECIPE);
      for (let turn = 0; turn < 10; turn++) await pause(1, expectSame(engine.matmul(X, w), Y));
    });
  },
};
