import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { gaussian, seededUniform } from "../src/core/random.ts";
import { FORMATS } from "../src/formats/formats.ts";
import { RelativeError } from "../src/formats/relative-error.ts";
import * as reference from "./reference/index.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { between, check } from "./support/properties.ts";
import { ALL_RECIPES } from "./support/recipes.ts";

const sets = await startEngines(1, 3);
const SEARCHED = ALL_RECIPES.filter(({ format }) => FORMATS[format].scaleRules.includes("search"));

/** Data on which different scales win: each is a function of a Gaussian and a uniform number. */
const DISTRIBUTIONS = [
  (normal) => normal,
  (normal, uniform) => normal / (uniform + 0.001),
  (normal, uniform) => normal * 2 ** -Math.floor(uniform * 40),
  (normal, uniform) => (uniform < 0.04 ? 4 : 0.24 * Math.sign(normal)),
  (normal, uniform) => (uniform < 0.05 ? 2 ** 9 : Math.round(4 * normal) / 4),
  (normal, uniform) => (uniform < 0.9 ? 0 : normal),
];

/** HiF4's least error over all scales and flags, for one unit. */
function leastHif4Error(values) {
  const quadError = (start, step) =>
    values
      .slice(start, start + 4)
      .reduce((sum, x) => sum + (Math.min(7, Math.round(Math.abs(x) / step)) * step - Math.abs(x)) ** 2, 0);
  const unitError = (scale) => {
    let sum = 0;
    for (let start = 0; start < values.length; start += 8) {
      const octetError = (step) =>
        [start, start + 4].reduce((both, quad) => both + Math.min(quadError(quad, step), quadError(quad, 2 * step)), 0);
      sum += Math.min(octetError(scale / 4), octetError(scale / 2));
    }
    return sum;
  };
  return Math.min(...Array.from({ length: 255 }, (_, code) => unitError(reference.e6m2(code))));
}

function leastError(format, values, tensorScale) {
  if (format === "hif4") return leastHif4Error(values);
  return Math.min(
    ...reference.DEFINITIONS[format].searched.map((scale) =>
      reference.squaredError(format, values, scale, { tensorScale }),
    ),
  );
}

function blockErrors({ format, block }, shape, values, dequantized) {
  return Array.from(reference.blocksOf(format, block, ...shape), (places) =>
    places.reduce((sum, place) => sum + (dequantized[place] - values[place]) ** 2, 0),
  );
}

/** The search's parts, having checked that every engine finds the same. */
function search(values, options) {
  const [first, ...others] = sets.flatMap(({ engines }) =>
    engines.map((engine) => {
      using tensor = engine.quantize(values, { ...options, scale: "search" });
      return tensor.toParts();
    }),
  );
  for (const parts of others) {
    expectSame(parts.scales, first.scales);
    expectSame(parts.elements, first.elements);
  }
  return first;
}

function expectNoWorse(recipe, shape, values, errors) {
  const { format, block } = recipe;
  using plain = sets[0].engine.quantize(values, {
    shape,
    format,
    block,
    scale: FORMATS[format].scaleRules.find((rule) => rule !== "search"),
  });
  const plainErrors = blockErrors(recipe, shape, values, plain.dequantize());
  expect(errors.findIndex((error, index) => !(error <= plainErrors[index] * (1 + 1e-12)))).toBe(-1);
}

describe.each(SEARCHED)("$title", (recipe) => {
  const { format, block } = recipe;

  test("finds the least error that any scale gives, at any magnitude", () => {
    const exponent = fc.oneof(between(-12, 8), between(-149, 110));
    check(30, { n: between(1, 6), k: between(1, 140), exponent, draw: fc.constantFrom(...DISTRIBUTIONS) }, (input) => {
      const { seed, n, k, exponent, draw } = input;
      const uniform = seededUniform(seed + 1);
      const values = gaussian(n * k, seed).map((normal) => draw(normal, uniform()) * 2 ** exponent);
      const parts = search(values, { shape: [n, k], format, block });
      const errors = blockErrors(recipe, [n, k], values, reference.dequantize(parts));
      expectNoWorse(recipe, [n, k], values, errors);
      [...reference.blocksOf(format, block, n, k)].forEach((places, index) => {
        const members = places.map((place) => values[place]);
        // Far beyond its range, HiF4 keeps the default's saturated unit.
        if (format === "hif4" && reference.largest(members) >= 2 ** 22) return;
        expect(errors[index]).toBeLessThanOrEqual(1.00001 * leastError(format, members, parts.tensorScale));
      });
    });
  });

  test("is no worse in any block of a large matrix, or at the top of the range", () => {
    const shape = [301, 999];
    const top = Float32Array.from([3.4e38, -3.4e38, 3e38, 1e38, 1, 0]);
    for (const [values, size] of [
      [gaussian(301 * 999, 1), shape],
      [top, [1, 6]],
    ]) {
      const dequantized = reference.dequantize(search(values, { shape: size, format, block }));
      expect(dequantized.every(Number.isFinite)).toBe(true);
      expectNoWorse(recipe, size, values, blockErrors(recipe, size, values, dequantized));
    }
  });

  test.runIf(FORMATS[format].takesSpecials)("makes a block with NaN or infinity NaN, and no other", () => {
    const { block: size } = FORMATS[format];
    const values = gaussian(5 * size, 1)
      .fill(Number.NaN, size, size + 1)
      .fill(-Infinity, 3 * size + 2, 3 * size + 3);
    const isNan = Array.from(reference.dequantize(search(values, { shape: [1, values.length], format })), Number.isNaN);
    expectSame(
      isNan,
      isNan.map((_, i) => Math.floor(i / size) % 2 === 1),
    );
  });
});

test.each([
  ["nvfp4", 6.7e-3],
  ["mxfp4", 12.5e-3],
  ["hif4", 6.3e-3],
])("on a million Gaussian values, the relative squared error of %s is at most %f", (format, limit) => {
  const shape = [1000, 1024];
  const values = gaussian(1000 * 1024, 7);
  const dequantized = sets[0].engine.fromParts(search(values, { shape, format })).dequantize();
  expect(new RelativeError().add(dequantized, values).value ** 2).toBeLessThanOrEqual(limit);
  expectNoWorse({ format }, shape, values, blockErrors({ format }, shape, values, dequantized));
});
