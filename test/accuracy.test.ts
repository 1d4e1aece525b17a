// The accuracy contract of matmul, for every format, mode, set of kernels and thread count.

import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { gaussian, seededUniform } from "../src/cli/random.ts";
import { FORMAT_NAMES } from "../src/formats/formats.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { between, check } from "./support/properties.ts";
import * as reference from "./support/reference.ts";

const sets = await startEngines(1, 2, 5);
const MODES = ["auto", "f32", "bf16", "int8", ...FORMAT_NAMES, ...FORMAT_NAMES.map((format) => `stored ${format}`)];
const CASES = FORMAT_NAMES.flatMap((format) => MODES.map((mode) => ({ format, mode })));
/** Row counts that reach the direct kernels, and whole and partial panel kernels. */
const ROW_COUNTS = [1, 2, 3, 9];

/** Against the operands as the mode sees them. For int8, a value on a tie may round either way. */
const bound = (mode) => ({ auto: 2 ** -9, int8: 2 ** -9 })[mode] ?? 2 ** -16;
const storedFormat = (mode) => mode.split("stored ")[1];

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
  const w = reference.dequantize(parts);
  if (storedFormat(mode))
    return reference.product(reference.dequantize(reference.quantize(x, k, storedFormat(mode))), w, k);
  return reference.product(...reference.operands(mode, x, w, k), k);
}

function expectContract(mode, x, parts) {
  const expected = expectedProduct(mode, x, parts);
  for (const y of multiplyEverywhere(mode, x, parts)) {
    expect(reference.worstError(y, expected)).toBeLessThanOrEqual(bound(mode));
  }
}

const rowCount = fc.constantFrom(...ROW_COUNTS);

describe.each(CASES)("$format weights, $mode", ({ format, mode }) => {
  const partsOf = (values, k) => reference.quantize(values, k, format);

  test("ragged shapes", () => {
    const n = fc.oneof(between(1, 20), between(60, 90));
    check(30, { m: between(1, 11), n, k: fc.oneof(between(1, 40), between(41, 300)) }, ({ seed, m, n, k }) =>
      expectContract(mode, gaussian(m * k, seed), partsOf(gaussian(n * k, seed + 1, 0.02), k)),
    );
  });

  test.each([
    [1, 1001, 700],
    [2, 67, 9001],
    [21, 75, 4200],
    [133, 70, 100],
    [1030, 3, 40],
    [1, 9, 66_000],
  ])("%i x %i x %i, in several tiles, chunks or stretches", (m, n, k) => {
    expectContract(mode, gaussian(m * k, m), partsOf(gaussian(n * k, n), k));
  });

  test("outliers under zero weights", () => {
    const size = fc.constantFrom(30, 100, 1e3, 1e4, 1e8, 1e25);
    check(14, { m: rowCount, k: between(64, 520), size, spacing: fc.constantFrom(17, 61, 190, 1000) }, (input) => {
      const { seed, m, k, size, spacing } = input;
      const isOutlier = (i) => (i % k) % spacing === 5;
      const w = gaussian(70 * k, seed).map((value, i) => (isOutlier(i) ? 0 : value));
      // The second row has none, so that rows of one call take different paths.
      const x = gaussian(m * k, seed + 1).map((value, i) =>
        isOutlier(i) && Math.floor(i / k) !== 1 ? value * size : value,
      );
      expectContract(mode, x, partsOf(w, k));
    });
  });

  test("equal activations under weights of one sign", () => {
    const level = fc.noBias(fc.float({ min: 0.5, max: 2, noNaN: true }));
    check(6, { m: fc.constantFrom(1, 5), level, other: level, size: fc.constantFrom(1, 5, 20, 300) }, (input) => {
      const { seed, m, level, other, size } = input;
      const k = 2048;
      const w = gaussian(64 * k, seed).map((value, i) => (i % 32 === 0 ? 0 : 1 + Math.abs(value) / 8));
      const x = new Float32Array(m * k).map((_, i) => (i % 32 === 0 ? size * other : level));
      expectContract(mode, x, partsOf(w, k));
    });
  });

  test("the largest sums that a block can hold", () => {
    const k = 64;
    const parts = partsOf(
      new Float32Array(64 * k).map((_, i) => (i < 32 * k ? 6 : -6)),
      k,
    );
    for (const m of ROW_COUNTS) {
      for (const level of [1, -1.984, 1.9843, -1.999999])
        expectContract(mode, new Float32Array(m * k).fill(level), parts);
    }
  });

  test("extreme scale codes and magnitudes", () => {
    // Scale codes, the tensor scale, and the size of x that keeps the product within binary32.
    const extremes = {
      mxfp4: [
        [[0], 1, 1e30],
        [[0, 1, 2], 1, 1e20],
        [[0], 1, 3e37],
        [[254], 1, 1e-25],
        [[253, 254], 1, 1e-36],
        [[0, 127, 254], 1, 1e-8],
      ],
      nvfp4: [
        [[0, 1, 7, 8], 1, 1],
        [[0, 1, 0x7e, 0x81, 0xfe], 0.3, 1],
        [[1, 5, 0x30], 1e-38, 1e30],
        [[0x70, 0x7e], 1e35, 1e-36],
        [[1, 2], 1e-20, 3e37],
      ],
    };
    for (const [codes, tensorScale, size] of extremes[format]) {
      const [n, k] = [67, 96];
      const uniform = seededUniform(codes.length);
      const pick = (choices) => choices[Math.floor(uniform() * choices.length)];
      // Elements above 1.5 would be infinite under code 254.
      const elements = reference.packCodes(
        Array.from({ length: n * k }, () => pick([0, 1, 2, 3, 9, 10, 11])),
        k,
      );
      const scales = new Uint8Array((n * k) / reference.GROUP[format]).map(() => pick(codes));
      for (const m of ROW_COUNTS) {
        const x = gaussian(m * k, m, size);
        const parts = { format, shape: [n, k], elements, scales, tensorScale };
        // Near the ends of the range, int8 leaves x as it is.
        const references = (mode === "int8" ? [mode, "f32"] : [mode]).map((as) => expectedProduct(as, x, parts));
        for (const y of multiplyEverywhere(mode, x, parts)) {
          const errors = references.map((expected) => reference.worstError(y, expected));
          expect(Math.min(...errors)).toBeLessThanOrEqual(bound(mode));
        }
      }
    }
  });

  test("a NaN scale reaches its column of y and no other", () => {
    check(6, { m: rowCount, n: between(64, 75), k: between(1, 100) }, ({ seed, m, n, k }) => {
      const parts = partsOf(gaussian(n * k, seed), k);
      const place = seed % parts.scales.length;
      parts.scales[place] = format === "mxfp4" ? 255 : 0x7f;
      const column = Math.floor(place / (parts.scales.length / n));
      const x = gaussian(m * k, seed + 1).fill(0, k, 2 * k);
      for (const y of multiplyEverywhere(mode, x, parts)) {
        expectSame(
          [...y].map(Number.isNaN),
          [...y].map((_, i) => i % n === column),
        );
      }
    });
  });

  test.skipIf(mode === "stored nvfp4")("NaN or Inf in x reaches its row of y and no other", () => {
    const special = fc.constantFrom(Number.NaN, Infinity, -Infinity);
    check(10, { m: rowCount, n: between(60, 75), k: between(1, 100), special }, ({ seed, m, n, k, special }) => {
      const parts = partsOf(gaussian(n * k, seed), k);
      const x = gaussian(m * k, seed + 1);
      const place = seed % x.length;
      const row = Math.floor(place / k);
      const clean = expectedProduct(mode, x.fill(0, row * k, (row + 1) * k), parts);
      x[place] = special;
      const exact = expectedProduct("f32", x, parts).y.subarray(row * n, (row + 1) * n);
      const isRounded = FORMAT_NAMES.some((name) => mode.endsWith(name));
      for (const y of multiplyEverywhere(mode, x, parts)) {
        expectSame(y.subarray(row * n, (row + 1) * n), isRounded ? exact.map(() => Number.NaN) : exact);
        expect(reference.worstError(y.fill(0, row * n, (row + 1) * n), clean)).toBeLessThanOrEqual(bound(mode));
      }
    });
  });
});

describe.each(FORMAT_NAMES)("%s weights", (format) => {
  test("int8 is within 0.7% of the unrounded product on Gaussian data", () => {
    const k = 1024;
    const parts = reference.quantize(gaussian(512 * k, 1), k, format);
    const x = gaussian(5 * k, 2);
    const expected = expectedProduct("f32", x, parts);
    for (const y of multiplyEverywhere("int8", x, parts)) expect(reference.worstError(y, expected)).toBeLessThan(0.007);
  });

  test("auto holds when x cancels but its rounding errors would add up", () => {
    // Under a step of 2^-11, the two levels lie 0.45 of a step past a whole number, on the same side.
    const k = 16384;
    const parts = reference.quantize(
      new Float32Array(64 * k).map((_, i) => (i % 32 < 2 ? 0 : 1)),
      k,
      format,
    );
    const levels = [
      12,
      12,
      ...Array.from({ length: 30 }, (_, i) => [1 + 0.45 / 2048, 1 + 0.45 / 2048, -2 + 0.45 / 2048][i % 3]),
    ];
    for (const m of [1, 5])
      expectContract(
        "auto",
        new Float32Array(m * k).map((_, i) => levels[i % 32]),
        parts,
      );
  });

  test("bf16 rounds every weight exactly, ties included", () => {
    const uniform = seededUniform(3);
    const scales = new Uint8Array((256 * 32) / reference.GROUP[format]).map(() => 1 + uniform() * 126);
    for (const tensorScale of format === "mxfp4"
      ? [1]
      : [1 + 2 ** -8, 1 + 3 * 2 ** -8, 1 + 2 ** -7, 1 + 2 ** -5, 0.7]) {
      const parts = {
        format,
        shape: [256, 32],
        elements: new Uint8Array(4096).map(() => uniform() * 256),
        scales,
        tensorScale,
      };
      for (const m of [1, 4]) {
        const x = new Float32Array(m * 32).map((_, i) => Number(i % 33 === 0));
        const { y: expected } = expectedProduct("bf16", x, parts);
        for (const y of multiplyEverywhere("bf16", x, parts)) expectSame(y, expected);
      }
    }
  });
});
