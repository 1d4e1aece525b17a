// Options and arguments of matmul and dot. accuracy.test.ts has the contract.

import { describe, expect, onTestFinished, test, vi } from "vitest";
import { gaussian } from "../src/core/random.ts";
import { FORMAT_NAMES, FORMATS } from "../src/formats/formats.ts";
import { hasByteIntegers } from "../src/runtime/codecs.ts";
import { Pool } from "../src/runtime/pool.ts";
import * as reference from "./reference/index.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { RECIPES } from "./support/recipes.ts";

const toBf16 = (values) => Uint16Array.from(values, reference.toBf16);

describe.each(await startEngines(1, 2, 5))("$name", ({ engine, engines }) => {
  describe.each(FORMAT_NAMES)("%s", (format) => {
    const quantize = (values, ...shape) => engine.quantize(values, { shape, format });

    test.each(["auto", "f32", "bf16", "int8", format])(
      "bias and BF16 in and out, with %s activations",
      (activations) => {
        const [n, k] = [69, 77];
        const w = quantize(gaussian(n * k, 1), n, k);
        const bias = gaussian(n, 2).map(reference.roundToBf16);
        for (const m of [1, 6]) {
          const x = gaussian(m * k, m).map(reference.roundToBf16);
          const expected = engine.matmul(x, w, { activations }).map((value, i) => value + bias[i % n]);
          expectSame(engine.matmul(x, w, { activations, bias }), expected);
          const out = new Uint16Array(m * n);
          expect(engine.matmul(toBf16(x), w, { activations, bias: toBf16(bias), out })).toBe(out);
          expectSame(out, toBf16(expected));
        }
      },
    );

    test("a view of a stack multiplies like the matrix alone, as w and as x", () => {
      const [n, k] = [70, 40];
      const values = gaussian(3 * n * k, 1).map((value, i) => value * 10 ** Math.floor(i / (n * k)));
      const stack = quantize(values, 3, n, k);
      const x = gaussian(2 * k, 2);
      for (const index of [2, 0, 1]) {
        const alone = quantize(values.subarray(index * n * k, (index + 1) * n * k), n, k);
        expectSame(engine.matmul(x, stack.at(index)), engine.matmul(x, alone));
        expectSame(engine.matmul(stack.at(index), stack.at(index)), engine.matmul(alone, alone));
      }
    });

    test("x of many slabs, as an array, as a tensor, and under out", () => {
      const [m, n, k] = [9001, 64, 40];
      const w = quantize(gaussian(n * k, 1), n, k);
      const stored = quantize(gaussian(m * k, 2), m, k);
      const out = new Float32Array(new SharedArrayBuffer(4 * m * n));
      const x = stored.dequantize({ out: new Float32Array(structuredClone(out.buffer), 0, m * k) });
      const expected = reference.product(x, w.dequantize(), k);
      expect(reference.worstError(engine.matmul(stored, w), expected)).toBeLessThan(2 ** -9);
      expect(reference.worstError(engine.matmul(x, w, { out }), expected)).toBeLessThan(2 ** -9);
    });

    test.runIf(["mxfp4", "nvfp4", "bf16"].includes(format)).each(["auto", "int8", format])(
      "millions of equal terms do not drift, with %s activations",
      (activations) => {
        const k = 2 ** 22 + 40;
        const x = new Float32Array(k).fill(0.7);
        const term = engine.matmul(x.subarray(0, 1), quantize(Float32Array.of(1), 1, 1), { activations })[0];
        for (const n of [1, 8]) {
          using w = quantize(new Float32Array(n * k).fill(1), n, k);
          expect(Math.abs(engine.matmul(x, w, { activations })[0] / (k * term) - 1)).toBeLessThan(2 ** -12);
        }
      },
    );

    test("no rows give no results", () => {
      expect(engine.matmul(new Float32Array(0), quantize(gaussian(6, 1), 2, 3))).toHaveLength(0);
    });

    test.runIf(hasByteIntegers(FORMATS[format].element))(
      "a few outliers under zero weights do not send a row to the slow path",
      () => {
        const [n, k] = [64, 1024];
        const w = quantize(
          gaussian(n * k, 1).map((value, i) => (i % 256 === 0 ? 0 : value)),
          n,
          k,
        );
        const run = vi.spyOn(Pool.prototype, "run");
        onTestFinished(() => run.mockRestore());
        const passes = (x) => {
          run.mockClear();
          engine.matmul(x, w);
          return run.mock.calls.filter(([job]) => job.kernel === "prepare").length;
        };
        expect(passes(gaussian(8 * k, 2).map((value, i) => (i % 256 === 0 ? 1e8 : value)))).toBe(1);
        expect(passes(gaussian(8 * k, 2).fill(Infinity, 0, 1))).toBe(2);
      },
    );
  });

  test.each([
    [150, 96, 20_011],
    [150, 20_011, 96],
    [70, 3, 20_011],
  ])("slabs of %i x %i x %i are copied beside the products, with the same bits", async (m, n, k) => {
    const [values, x] = [gaussian(n * k, 1), gaussian(m * k, 2)];
    // A whole slab is unfit, so its first pass has no job to copy beside.
    for (let row = 40; row < 80; row++) x[row * k] = 2 ** 110;
    const results = [];
    for (const each of engines) {
      using w = each.quantize(values, { shape: [n, k], format: "mxfp4" });
      results.push(each.matmul(x, w), await each.matmulAsync(x, w));
      if (each === engine)
        expect(reference.worstError(results[0], reference.product(x, w.dequantize(), k))).toBeLessThan(2 ** -9);
    }
    for (const y of results) expectSame(y, results[0]);
  });

  test.each(["mxfp4", "nvfp4", "fp8-e4m3", "f16"])(
    "rows rounded to %s keep their own scales under 3 weight rows",
    (activations) => {
      for (const [m, k] of [
        [150, 1100],
        [20_000, 5],
      ]) {
        const x = gaussian(m * k, 2).map((value, i) => value * 3 ** (Math.floor(i / k) % 7));
        for (const each of engines) {
          using w = each.quantize(gaussian(3 * k, 1), { shape: [3, k], format: "mxfp4" });
          const y = each.matmul(x, w, { activations });
          for (const row of [0, 1, 63, 64, m - 1])
            expectSame(
              y.subarray(3 * row, 3 * row + 3),
              each.matmul(x.subarray(row * k, (row + 1) * k), w, { activations }),
            );
        }
      }
    },
  );

  test.each([1, 31, 257, 4099, 70_001])("dot of %i values, in every pairing, on any thread count", (length) => {
    const results = engines.map((each) => {
      const [left, right] = [1, 2].map((seed) => {
        const values = gaussian(length, seed).map(reference.roundToBf16);
        const tensors = RECIPES.map(({ format, block }) => each.quantize(values, { shape: [length], format, block }));
        return [[values, values], [toBf16(values), values], ...tensors.map((tensor) => [tensor, tensor.dequantize()])];
      });
      return left.flatMap(([a, aValues]) =>
        right.map(([b, bValues]) => {
          const result = each.dot(a, b);
          expect(reference.worstError([result], reference.product(aValues, bValues, length))).toBeLessThan(2 ** -16);
          return result;
        }),
      );
    });
    for (const result of results) expectSame(result, results[0]);
  });

  test("dot with extreme and NaN scales", () => {
    const vector = (code, scale) =>
      engine.fromParts({ format: "mxfp4", shape: [2], elements: Uint8Array.of(code), scales: Uint8Array.of(scale) });
    expect(engine.dot(vector(0x22, 254), vector(0x22, 0))).toBe(2);
    expect(engine.dot(vector(0x02, 254), vector(0x20, 254))).toBe(0);
    expect(engine.dot(vector(0x01, 254), vector(0x01, 127))).toBe(2 ** 125);
    expect(engine.dot(vector(0x77, 52), vector(0x77, 52))).toBe(72 * 2 ** -150);
    expect(engine.dot(vector(0, 255), vector(0, 127))).toBeNaN();
    expect(engine.dot(new Float32Array(0), new Float32Array(0))).toBe(0);
  });
});
