// What async calls take and refuse. test/runtimes has how they behave in each host.

import { describe, expect, test } from "vitest";
import { gaussian } from "../src/core/random.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { between, check } from "./support/properties.ts";
import { RECIPES } from "./support/recipes.ts";

const sets = await startEngines(1, 3);
const ones = (length) => new Float32Array(length).fill(1);

describe.each(sets)("$name", ({ engine: alone, engines }) => {
  test.each(RECIPES)("$title has the bits of the synchronous calls", async ({ format, block }) => {
    const options = { shape: [2, 1037, 1031], format, block };
    const values = new Float32Array(2 * 1037 * 1031).map((_, i) => Math.sin(i) * (i % 37));
    using stack = alone.quantize(values, options);
    const x = gaussian(5 * 1031, 1);
    for (const engine of engines) {
      using twin = await engine.quantizeAsync(values, options);
      expectSame(twin.dequantize(), stack.dequantize());
      expectSame(await engine.matmulAsync(x, twin.at(1)), alone.matmul(x, stack.at(1)));
    }
  });

  test("products of any shape have them too", async () => {
    const shapes = [[300, 20000, 130]];
    check(
      12,
      { n: between(1, 3000), k: between(1, 3000), m: between(1, 300) },
      ({ n, k, m }) => void shapes.push([n, k, m]),
    );
    for (const [n, k, m] of shapes) {
      const [weights, x, bias] = [gaussian(n * k, 1), gaussian(m * k, 2), gaussian(n, 3)];
      x[0] = Infinity;
      for (const engine of engines) {
        using w = engine.quantize(weights, { shape: [n, k], format: "nvfp4" });
        const out = new Uint16Array(m * n);
        expect(await engine.matmulAsync(x, w, { bias, out })).toBe(out);
        expectSame(out, engine.matmul(x, w, { bias, out: new Uint16Array(m * n) }));
      }
    }
  });
});

describe.each(sets[0].engines)("on $info.threads threads", (engine) => {
  const recipe = { shape: [512, 512], format: "nvfp4" };
  const w = engine.quantize(ones(512 * 512), recipe);
  const CALLS = {
    matmulAsync: (options) => engine.matmulAsync(ones(64 * 512), w, options),
    quantizeAsync: (options) => engine.quantizeAsync(ones(512 * 512), { ...recipe, ...options }),
  };

  describe.each(Object.entries(CALLS))("%s", (_, call) => {
    test.each([
      [{ signal: new AbortController() }, "signal must be an AbortSignal, got an AbortController"],
      [{ signal: null }, "signal must be an AbortSignal, got null"],
      [{ onProgress: 1 }, "onProgress must be a function, got 1"],
      [{ onprogress() {} }, 'options has no "onprogress"'],
      [{ signal: AbortSignal.abort(new Error("too late")) }, "too late"],
    ])("rejects %o", async (options, message) => {
      await expect(call(options)).rejects.toThrow(message);
    });

    test.each([0, 1])("a listener that throws at %i fails the call, and leaves nothing behind", async (when) => {
      const onProgress = (share) => {
        if (share === when) throw new Error("from the listener");
      };
      await expect(call({ onProgress })).rejects.toThrow("from the listener");
      expect(engine.info.bytesInUse).toBe(w.byteLength);
    });

    test("can be aborted as soon as it is made", async () => {
      const controller = new AbortController();
      const promise = call({ signal: controller.signal });
      controller.abort("a reason");
      await expect(promise).rejects.toBe("a reason");
    });
  });

  test("the synchronous calls take no signal", () => {
    expect(() => engine.matmul(ones(512), w, { signal: AbortSignal.abort() })).toThrow('options has no "signal"');
  });

  test("a value that is not finite is named", async () => {
    const values = ones(512 * 512).fill(Number.NaN, 200_000);
    await expect(engine.quantizeAsync(values, recipe)).rejects.toThrow("values[200000] (row 390, column 320)");
    expect(engine.info.bytesInUse).toBe(w.byteLength);
  });

  test("an input that is transferred away during the call is an error", async () => {
    const x = ones(64 * 512);
    const promise = engine.matmulAsync(x, w);
    structuredClone(x.buffer, { transfer: [x.buffer] });
    await expect(promise).rejects.toThrow(/detached/);
  });

  test("out may overlap x and the bias", async () => {
    const x = gaussian(600 * 512, 1);
    const bias = x.subarray(0, 512);
    const want = engine.matmul(x, w, { bias });
    expectSame(await engine.matmulAsync(x, w, { bias, out: x }), want);
  });

  test("a loop of brief calls lets timers run", async () => {
    let hasRun = false;
    setTimeout(() => (hasRun = true));
    for (let turn = 0; turn < 100_000 && !hasRun; turn++) await engine.matmulAsync(ones(512), w);
    expect(hasRun).toBe(true);
  });
});
