// The accuracy contract of matmul, for every format, mode, set of kernels and thread count.

import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ACTIVATIONS } from "../src/core/matmul.ts";
import { gaussian } from "../src/core/random.ts";
import { FORMAT_NAMES, FORMATS } from "../src/formats/formats.ts";
import * as reference from "./reference/index.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { between, check } from "./support/properties.ts";
import { RECIPES, randomParts } from "./support/recipes.ts";

const sets = await startEngines(1, 2, 5);
const BASIC_MODES = ["auto", "f32", "bf16", "int8"];
const MODES = [...ACTIVATIONS, ...FORMAT_NAMES.map((format) => `stored ${format}`)];
const CASES = RECIPES.flatMap((recipe) => MODES.map((mode) => ({ ...recipe, mode })));
/** Row counts that reach the direct kernels, and whole and partial panel kernels. */
const ROW_COUNTS = [1, 2, 3, 9];
/** With no whole panel, and with enough for every kernel. */
const weightRows = fc.oneof(between(1, 7), between(60, 75), between(64, 75));

const storedFormat = (mode) => mode.split("stored ")[1];
const formatOfX = (mode) => (BASIC_MODES.includes(mode) ? undefined : FORMATS[storedFormat(mode) ?? mode]);
/** Against the operands as the mode sees them. For int8, a value on a tie may round either way. */
const bound = (mode) => (mode === "f32" || mode === "bf16" ? 2 ** -16 : 2 ** -9);

/** Multiplies on every engine. Returns one result for each set of kernels, having checked that threads do not matter. */
function multiplyEverywhere(mode, x, parts) {
  const k = parts.shape[1];
  return sets.map(({ engines }) => {
    const [first, ...others] = engines.map((engine) => {
      using w = engine.fromParts(parts);
      if (!storedFormat(mode)) return engine.matmul(x, w, { activations: mode });
      using stored = engine.quantize(x, { shape: [x.length / k, k], format: storedFormat(mode) });
      return engine.matmul(stored, w);
    });
    for (const y of others) expectSame(y, first);
    return first;
  });
}

function expectedProduct(mode, x, parts) {
  const k = parts.shape[1];
  if (!storedFormat(mode)) return reference.product(...reference.operands(mode, x, parts), k);
  return reference.product(
    reference.dequantize(reference.quantize(x, k, storedFormat(mode))),
    reference.dequantize(parts),
    k,
  );
}

function expectContract(mode, x, parts) {
  const expected = expectedProduct(mode, x, parts);
  for (const y of multiplyEverywhere(mode, x, parts)) {
    expect(reference.worstError(y, expected)).toBeLessThanOrEqual(bound(mode));
  }
}

/** Weights for the tests. That they are quantized rightly is shown elsewhere. */
function quantizer({ format, block }) {
  return (values, k) => {
    using tensor = sets[0].engine.quantize(values, { shape: [values.length / k, k], format, block });
    return tensor.toParts();
  };
}

const rowCount = fc.constantFrom(...ROW_COUNTS);

/** Scales, the tensor scale, and the size of x that keeps the product within binary32. */
const EXTREMES = {
  e8m0: [
    [[0], 1, 1e30],
    [[0, 1, 2], 1, 1e20],
    [[0], 1, 3e37],
    [[254], 1, 1e-25],
    [[253, 254], 1, 1e-36],
    [[0, 127, 254], 1, 1e-8],
  ],
  e4m3: [
    [[0, 1, 7, 8], 1, 1],
    [[0, 1, 0x7e, 0x81, 0xfe], 0.3, 1],
    [[1, 5, 0x30], 1e-38, 1e30],
    [[0x70, 0x7e], 1e35, 1e-36],
    [[1, 2], 1e-20, 3e37],
  ],
  hif4: [
    [[0], 1, 1e30],
    [[0, 1, 254], 1, 1e-30],
    [[254], 1, 1e25],
  ],
  f16: [
    [[0, 1, 0x3ff, 0x8001], 1, 1e30],
    [[0x7bff, 0xfbff, 0x400], 1, 1e-30],
  ],
  f32: [
    [[1e-44, 3e-39, 0], 1, 1e30],
    [[1e38, -2e37], 1, 1e-36],
    [[1e-26, -1e-27], 1, 3e37],
    [[1e26, 1], 1, 1e-26],
  ],
  none: [
    [[], 1, 1e35],
    [[], 1, 1e-30],
  ],
};
const NAN_SCALES = { e8m0: 255, e4m3: 0x7f, hif4: 255, f16: 0x7fff, f32: Number.NaN };

describe.each(CASES)("$title weights, $mode", (recipe) => {
  const { format, mode } = recipe;
  const { element, scaling } = FORMATS[format];
  const partsOf = quantizer(recipe);
  // Once x is quantized, the pair of formats matters little more. These get many runs, and the large cases.
  const isMain = BASIC_MODES.includes(mode) || formatOfX(mode).name === format;
  const runs = (count) => (isMain ? count : 2);

  test("ragged shapes", () => {
    const n = fc.oneof(between(1, 20), between(60, 90));
    check(
      runs(12),
      { m: fc.oneof(between(1, 11), between(1, 70)), n, k: fc.oneof(between(1, 40), between(41, 300)) },
      ({ seed, m, n, k }) => expectContract(mode, gaussian(m * k, seed), partsOf(gaussian(n * k, seed + 1, 0.02), k)),
    );
  });

  test("outliers under zero weights", () => {
    // In F16, larger ones are infinite.
    const size = fc.constantFrom(...[30, 100, 1e3, 1e4, 1e8, 1e25].slice(0, formatOfX(mode)?.name === "f16" ? 4 : 6));
    check(runs(8), { m: rowCount, k: between(64, 300), size, spacing: fc.constantFrom(17, 61, 190, 1000) }, (input) => {
      const { seed, m, k, size, spacing } = input;
      const isOutlier = (i) => (i % k) % spacing === 5;
      const w = gaussian(66 * k, seed).map((value, i) => (isOutlier(i) ? 0 : value));
      // The second row has none, so that rows of one call take different paths.
      const x = gaussian(m * k, seed + 1).map((value, i) =>
        isOutlier(i) && Math.floor(i / k) !== 1 ? value * size : value,
      );
      expectContract(mode, x, partsOf(w, k));
    });
  });

  test("the largest sums that a block can hold", () => {
    const k = 32;
    const size = format === "hif4" ? 7 : Math.min(element.max, 1000);
    const parts = partsOf(
      new Float32Array(64 * k).map((_, i) => (i < 32 * k ? size : -size)),
      k,
    );
    const levels = [-1.999999, 1, -1.984, 1.9843, 1.75, 1.9843, -1.999999, 1, 1];
    for (const m of ROW_COUNTS)
      expectContract(
        mode,
        new Float32Array(m * k).map((_, i) => levels[i >> 5]),
        parts,
      );
  });

  if (!storedFormat(mode) || formatOfX(mode).takesSpecials) {
    test("NaN or Inf in x reaches its row of y and no other", () => {
      const special = fc.constantFrom(Number.NaN, Infinity, -Infinity);
      check(runs(6), { m: rowCount, n: weightRows, k: between(1, 100), special }, ({ seed, m, n, k, special }) => {
        const parts = partsOf(gaussian(n * k, seed), k);
        const x = gaussian(m * k, seed + 1);
        const place = seed % x.length;
        const row = Math.floor(place / k);
        const clean = expectedProduct(mode, x.fill(0, row * k, (row + 1) * k), parts);
        x[place] = special;
        const exact = expectedProduct("f32", x, parts).y.subarray(row * n, (row + 1) * n);
        const spoilsBlock = (formatOfX(mode)?.scaling ?? "none") !== "none";
        for (const y of multiplyEverywhere(mode, x, parts)) {
          expectSame(y.subarray(row * n, (row + 1) * n), spoilsBlock ? exact.map(() => Number.NaN) : exact);
          expect(reference.worstError(y.fill(0, row * n, (row + 1) * n), clean)).toBeLessThanOrEqual(bound(mode));
        }
      });
    });
  }

  if (!isMain) return;

  test.each([
    [1, 301, 300],
    [2, 67, 4200],
    [9, 66, 2100],
    [133, 70, 100],
    [1030, 3, 40],
    [1, 2, 66_000],
    [1, 8, 66_000],
    [70, 7, 1100],
    [5, 203, 90],
    [7, 66, 1100],
    [18, 64, 600],
  ])("%i x %i x %i, in several tiles, chunks or stretches", (m, n, k) => {
    expectContract(mode, gaussian(m * k, m), partsOf(gaussian(n * k, n), k));
  });

  test("equal activations under weights of one sign", () => {
    const level = fc.noBias(fc.float({ min: 0.5, max: 2, noNaN: true }));
    check(3, { m: fc.constantFrom(1, 5), level, other: level, size: fc.constantFrom(1, 5, 20, 300) }, (input) => {
      const { seed, m, level, other, size } = input;
      const k = 1024;
      const w = gaussian(64 * k, seed).map((value, i) => (i % 32 === 0 ? 0 : 1 + Math.abs(value) / 8));
      const x = new Float32Array(m * k).map((_, i) => (i % 32 === 0 ? size * other : level));
      expectContract(mode, x, partsOf(w, k));
    });
  });

  test("extreme scales and magnitudes", () => {
    const [n, k] = [67, 96];
    // Elements of 2 or more would be infinite under code 254.
    const small =
      element.bits === 32
        ? [1, -0.3, 1e-8]
        : Array.from({ length: 2 ** element.bits }, (_, code) => code).filter(
            (code) =>
              Math.abs(element.decode(code)) < 2 && !(Math.abs(element.decode(code)) < 2 ** -24 && element.bits === 16),
          );
    for (const [scales, tensorScale, size] of formatOfX(mode)?.name === "f16" ? [] : EXTREMES[scaling]) {
      const pick = (choices) => (uniform) => choices[Math.floor(uniform * choices.length)];
      const parts = { ...randomParts(recipe, n, k, scales.length, pick(small), pick(scales)), tensorScale };
      for (const m of [1, 9]) {
        const x = gaussian(m * k, m, size);
        // Near the ends of the range, int8 may leave x as it is.
        const references = (mode === "int8" ? [mode, "f32"] : [mode]).map((as) => expectedProduct(as, x, parts));
        for (const y of multiplyEverywhere(mode, x, parts)) {
          const errors = references.map((expected) => reference.worstError(y, expected));
          expect(Math.min(...errors)).toBeLessThanOrEqual(bound(mode));
        }
      }
    }
  });

  test("a NaN weight or scale reaches its columns of y and no others", () => {
    const choices = [...(scaling === "none" ? [] : ["scale"]), ...(element.nanCode === undefined ? [] : ["element"])];
    check(6, { m: rowCount, n: weightRows, k: between(1, 100), spoilt: fc.constantFrom(...choices) }, (input) => {
      const { seed, m, n, k, spoilt } = input;
      const parts = partsOf(gaussian(n * k, seed), k);
      if (spoilt === "scale")
        parts.scales[(seed % parts.scales.length) & (format === "hif4" ? ~3 : ~0)] = NAN_SCALES[scaling];
      else parts.elements[seed % (n * k)] = element.bits === 32 ? Number.NaN : element.nanCode;
      const x = gaussian(m * k, seed + 1).fill(0, k, 2 * k);
      const expected = [...expectedProduct("f32", x, parts).y].map(Number.isNaN);
      expect(expected).toContain(true);
      for (const y of multiplyEverywhere(mode, x, parts)) expectSame([...y].map(Number.isNaN), expected);
    });
  });
});

describe.each(RECIPES)("$title weights", (recipe) => {
  const partsOf = quantizer(recipe);
  const { element, scaling } = FORMATS[recipe.format];

  test.each(["auto", "f32", "bf16"])("rows that end in each octet of a block, with %s activations", (mode) => {
    for (const k of [1, 8, 9, 24, 25, 40]) {
      const parts = partsOf(gaussian(75 * k, k), k);
      for (const m of [1, 18]) expectContract(mode, gaussian(m * k, m), parts);
    }
  });

  test("int8 is within 0.7% of the unrounded product on Gaussian data", () => {
    const k = 512;
    const parts = partsOf(gaussian(512 * k, 1), k);
    const x = gaussian(5 * k, 2);
    const expected = expectedProduct("f32", x, parts);
    for (const y of multiplyEverywhere("int8", x, parts)) expect(reference.worstError(y, expected)).toBeLessThan(0.007);
  });

  test("auto holds when x cancels but its rounding errors would add up", () => {
    // Under a step of 2^-11, the two levels lie 0.45 of a step past a whole number, on the same side.
    const k = 16384;
    const parts = partsOf(
      new Float32Array(64 * k).map((_, i) => (i % 32 < 2 ? 0 : 1)),
      k,
    );
    const levels = [
      12,
      12,
      ...Array.from({ length: 30 }, (_, i) => [1 + 0.45 / 2048, 1 + 0.45 / 2048, -2 + 0.45 / 2048][i % 3]),
    ];
    expectContract(
      "auto",
      new Float32Array(5 * k).map((_, i) => levels[i % 32]),
      parts,
    );
    expectContract(
      "auto",
      new Float32Array(k).map((_, i) => levels[i % 32]),
      parts,
    );
  });

  test("auto holds when x spans most of binary32's range", () => {
    const k = 64;
    const parts = partsOf(
      gaussian(64 * k, 1).map((value, i) => (i % k === 9 ? 0 : value)),
      k,
    );
    for (const [outlier, size] of [
      [1e29, 1e-25],
      [1, 1e-32],
      [1e-20, 1e-33],
      [1e28, 1],
    ]) {
      expectContract("auto", gaussian(k, 2, size).fill(outlier, 9, 10), parts);
    }
  });

  test("bf16 rounds every weight exactly, ties included", () => {
    const k = 32;
    const ties = [1 + 2 ** -8, 1 + 3 * 2 ** -8, 1 + 2 ** -7, 1 + 2 ** -5, 0.7];
    const code = (uniform) => {
      if (element.bits === 32) return ties[Math.floor(uniform * 5)];
      const drawn = Math.floor(uniform * 2 ** element.bits);
      return Number.isFinite(element.decode(drawn)) ? drawn : 0;
    };
    const scale = (uniform) =>
      ({ f32: ties[Math.floor(uniform * 5)], f16: uniform * 0x7c00 })[scaling] ?? uniform * 127;
    for (const tensorScale of scaling === "e4m3" ? ties : [1]) {
      const parts = { ...randomParts(recipe, 256, k, 3, code, scale), tensorScale };
      for (const m of [1, 4]) {
        const x = new Float32Array(m * k).map((_, i) => Number(i % 33 === 0));
        const { y: expected } = expectedProduct("bf16", x, parts);
        for (const y of multiplyEverywhere("bf16", x, parts)) expectSame(y, expected);
      }
    }
  });
});
