// Stochastic rounding, and quantizing along the other axis.

import { describe, expect, test } from "vitest";
import { gaussian } from "../src/core/random.ts";
import { createEngine, ELEMENTS, FORMATS, valueTable } from "../src/index.ts";
import { transposed } from "./reference/products.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { between, check } from "./support/properties.ts";

const sets = await startEngines(1, 3);
const stochastic = (seed) => ({ rounding: "stochastic", seed });
const DRAWS = 4096;

describe.each(sets)("$name", ({ engine, engines }) => {
  test.each(Object.keys(ELEMENTS).filter((name) => name !== "e8m0"))(
    "%s goes to a neighbour as often as it is near",
    (name) => {
      const all = [...new Set(valueTable(ELEMENTS[name]).filter(Number.isFinite))].sort((a, b) => a - b);
      const gaps = [...all.keys()]
        .slice(1)
        .filter((index) => all.length < 300 || index % 127 === 0 || Math.abs(all[index]) <= ELEMENTS[name].minPositive);
      let squares = 0;
      for (const index of gaps) {
        const [low, high] = [all[index - 1], all[index]];
        const value = Math.fround(low + ((high - low) * (1 + (index % 15))) / 16);
        const share = (value - low) / (high - low);
        const round = (each) =>
          engine.decode(engine.encode(new Float32Array(DRAWS).fill(each), name, stochastic(index)), name);
        const got = round(value);
        expect(got.every((each) => each === low || each === high)).toBe(true);
        expect(round(high).every((each) => each === high)).toBe(true);
        const deviations =
          (got.filter((each) => each === high).length - DRAWS * share) / Math.sqrt(DRAWS * share * (1 - share));
        expect(Math.abs(deviations)).toBeLessThan(4.5);
        squares += deviations ** 2;
      }
      // Chi-squared, which also fails if the draws are too regular.
      expect(Math.abs(squares - gaps.length)).toBeLessThan(4 * Math.sqrt(2 * gaps.length));
    },
  );

  test.each(Object.keys(FORMATS).filter((name) => name !== "f32"))(
    "the mean of many roundings to %s is the value",
    (format) => {
      // The first of each 16 is the largest by far, and may be clipped.
      const row = gaussian(64, 1).map((value, column) => (column % 16 === 0 ? 6.1 : value));
      const values = new Float32Array(64 * DRAWS).map((_, at) => row[at % 64]);
      const got = engine.quantize(values, { shape: [DRAWS, 64], format, ...stochastic(5) }).dequantize();
      for (const [column, value] of row.entries()) {
        const draws = got.filter((_, at) => at % 64 === column);
        const [low, high] = [Math.min(...draws), Math.max(...draws)];
        const isClipped = low === high && Math.abs(low) < Math.abs(value) && (column % 16 === 0 || format === "hif4");
        const mean = draws.reduce((a, b) => a + b) / DRAWS;
        const deviation = Math.sqrt(Math.abs((value - low) * (high - value)) / DRAWS);
        if (!isClipped) expect(Math.abs(mean - value)).toBeLessThan(4.5 * deviation + 1e-6);
      }
    },
  );

  test("draws are unrelated from one place to the next, one seed to the next, and one matrix to the next", () => {
    const count = 2 ** 18;
    const signs = (values) => values.map((value) => (value === 1 ? -1 : 1));
    const halfway = new Float32Array(2 * count).fill(1 + 2 ** -8);
    const round = (seed) =>
      signs(engine.quantize(halfway, { shape: [2, 512, 512], format: "bf16", ...stochastic(seed) }).dequantize());
    const [first, second] = [round(0), round(1)];
    for (const other of [
      second,
      second.subarray(1),
      ...[1, 2, 4, 32, 512, 4096, count].map((lag) => first.subarray(lag)),
    ]) {
      const agreement = first.subarray(0, count).reduce((sum, sign, at) => sum + sign * other[at], 0);
      expect(Math.abs(agreement)).toBeLessThan(4 * Math.sqrt(count));
    }
  });

  test("a seed gives the same bits on any thread count, in any build, and async", async () => {
    const values = gaussian(700 * 900, 2);
    const results = async (each, seed) => [
      each.encode(values, "e4m3", stochastic(seed)),
      each.quantize(values, { shape: [700, 900], format: "nvfp4", ...stochastic(seed) }).toParts().elements,
      (
        await each.quantizeAsync(values, { shape: [700, 900], format: "hif4", transpose: true, ...stochastic(seed) })
      ).toParts().elements,
    ];
    const want = await results(sets[0].engine, 7);
    for (const each of engines)
      for (const [index, got] of (await results(each, 7)).entries()) expectSame(got, want[index]);
    for (const seed of [8, undefined])
      for (const [index, got] of (await results(engine, seed)).entries())
        expect(Buffer.compare(got, want[index])).not.toBe(0);
  });

  test("what is not finite, or is out of range, is treated as without it", () => {
    const values = Float32Array.of(Number.NaN, Infinity, -Infinity, 1e30, -1e30, 0, -0);
    for (const name of ["e4m3", "e5m2", "e4m3fnuz", "f16", "hif8"])
      for (const overflow of ["saturate", "special"])
        expectSame(
          engine.encode(values, name, { overflow, ...stochastic(1) }),
          engine.encode(values, name, { overflow }),
        );
  });

  test.each(Object.keys(FORMATS))("transposing into %s is quantizing the transpose", (format) => {
    check(12, { count: between(1, 2), n: between(1, 150), k: between(1, 70) }, ({ seed, count, n, k }) => {
      const floats = gaussian(count * n * k + 1, seed).subarray(1);
      const values = seed % 2 ? engine.encode(floats, "bf16") : floats;
      const block = FORMATS[format].scaling === "f32" ? ["row", "tensor", [3, 16]][seed % 3] : undefined;
      const options = { format, block, ...(seed % 5 === 0 && stochastic(seed)) };
      const got = engines[1].quantize(values, { ...options, shape: [count, n, k], transpose: true });
      expect(got.toParts()).toEqual(
        engine.quantize(transposed(values, n, count), { ...options, shape: [count, k, n] }).toParts(),
      );
    });
  });
});

test.each([{ format: "nvfp4" }, { format: "hif8", block: [128, 128] }, { format: "hif4" }])(
  "a matrix of many strips is the same: %j",
  async (options) => {
    using small = await createEngine({ threads: 2, memoryBytes: 2 ** 24 });
    const values = gaussian(1001 * 333, 3);
    const want = small.quantize(transposed(values, 1001), { ...options, shape: [333, 1001] }).dequantize();
    expectSame(small.quantize(values, { ...options, shape: [1001, 333], transpose: true }).dequantize(), want);
  },
);

test.each([
  [{ seed: 1 }, 'seed must be left out unless rounding is "stochastic"'],
  [{ rounding: "up" }, "rounding must be one of"],
  [stochastic(0.5), "seed must be an integer"],
  [{ transpose: 1 }, "transpose must be true or false"],
  [{ transpose: true, shape: [6] }, "shape must be [N, K] or [E, N, K] to transpose"],
  [{ transpose: true }, "values[4] (row 1, column 1) must be finite"],
])("quantize refuses %j", (options, message) => {
  const values = Float32Array.of(0, 1, 2, 3, Infinity, 5);
  expect(() => sets[0].engine.quantize(values, { shape: [2, 3], format: "nvfp4", ...options })).toThrow(message);
});
