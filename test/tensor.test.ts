import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { gaussian } from "../src/core/random.ts";
import { FORMATS } from "../src/formats/formats.ts";
import * as reference from "./reference/index.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { between, check } from "./support/properties.ts";
import { ALL_RECIPES, RECIPES, randomParts } from "./support/recipes.ts";

const sets = await startEngines(1, 2, 5);
/** search.test.ts has the other rule, for which scales of equal error may differ. */
const rulesOf = (format) => FORMATS[format].scaleRules.filter((scale) => scale !== "search");
const RULES = ALL_RECIPES.flatMap((recipe) =>
  (rulesOf(recipe.format).length > 0 ? rulesOf(recipe.format) : [undefined]).map((scale) => ({ ...recipe, scale })),
);

/** A copy that starts one element into its buffer, and so is not aligned to eight bytes. */
function unaligned(values) {
  const padded = new values.constructor(values.length + 1);
  padded.set(values, 1);
  return padded.subarray(1);
}

function expectParts(got, want) {
  expectSame(got.elements, want.elements);
  expectSame(got.scales ?? [], want.scales ?? []);
  expect([got.elements.constructor, got.scales?.constructor, got.block]).toEqual([
    want.elements.constructor,
    want.scales?.constructor,
    want.block,
  ]);
  expect(got.tensorScale).toBe(want.tensorScale);
}

describe.each(sets)("$name", ({ engine, engines }) => {
  test.each(RULES)("$title $scale matches the reference on any shape and magnitude", ({ format, scale, block }) => {
    check(
      24,
      { n: between(1, 20), k: between(1, 150), exponent: fc.oneof(between(-30, 25), between(-149, 124)) },
      ({ seed, n, k, exponent }) => {
        const values = gaussian(n * k, seed, 2 ** exponent);
        const expected = reference.quantize(values, k, format, { scale, block });
        using tensor = engine.quantize(unaligned(values), { shape: [n, k], format, scale, block });
        expectParts(tensor.toParts(), expected);
        expectSame(tensor.dequantize(), reference.dequantize(expected));
      },
    );
  });

  describe.each(RECIPES)("$title", (recipe) => {
    const { format, block } = recipe;
    const { element, scaling, bitsPerValue } = FORMATS[format];
    const options = { format, block, scale: rulesOf(format)[0] };

    test.each([[[200_001]], [[523, 330]], [[7001, 7]]])(
      "shape %j goes through many slabs on any thread count",
      (shape) => {
        const values = gaussian(
          shape.reduce((a, b) => a * b),
          1,
        ).map(reference.roundToBf16);
        const expected = reference.quantize(values, shape.at(-1), format, options);
        const dequantized = reference.dequantize(expected);
        const [bf16In, bf16Out] = [values, dequantized].map((all) => Uint16Array.from(all, reference.toBf16));
        for (const each of engines) {
          using tensor = each.quantize(values, { shape, ...options });
          using fromBf16 = each.quantize(unaligned(bf16In), { shape, ...options });
          using imported = each.fromParts({ ...expected, shape });
          for (const made of [tensor, fromBf16, imported]) expectParts(made.toParts(), expected);
          expectSame(tensor.dequantize({ out: unaligned(values) }), dequantized);
          expectSame(tensor.dequantize({ out: new Uint16Array(values.length) }), bf16Out);
        }
      },
    );

    test("any codes survive fromParts and toParts, and decode as the reference does", () => {
      check(20, { n: between(1, 20), k: between(1, 600) }, ({ seed, n, k }) => {
        const anyFloat = (uniform) => reference.fromBits(uniform * 2 ** 32);
        const code = element.bits === 32 ? anyFloat : (uniform) => Math.floor(uniform * 2 ** element.bits);
        const parts = randomParts(
          recipe,
          n,
          k,
          seed,
          code,
          scaling === "f32" ? anyFloat : (uniform) => uniform * 2 ** 16,
        );
        if (scaling === "e4m3") parts.tensorScale = Math.fround(seed / 1e9);
        using tensor = engine.fromParts(parts);
        expectParts(tensor.toParts(), parts);
        expectSame(tensor.dequantize(), reference.dequantize(parts));
      });
    });

    test("each matrix of a stack is quantized on its own, and rows count through them all", () => {
      const [count, n, k] = [3, 11, 45];
      const matrices = [1, 100, 0.01].map((size, index) => gaussian(n * k, index, size));
      using stack = engine.quantize(Float32Array.from(matrices.flatMap((matrix) => [...matrix])), {
        shape: [count, n, k],
        ...options,
      });
      const all = stack.dequantize();
      matrices.forEach((matrix, index) => {
        const expected = reference.quantize(matrix, k, format, options);
        expectParts(stack.at(index).toParts(), expected);
        expectSame(stack.at(index).dequantize(), reference.dequantize(expected));
        expectSame(all.subarray(index * n * k, (index + 1) * n * k), reference.dequantize(expected));
      });
      expectSame(engine.fromParts(stack.toParts()).dequantize(), all);
      check(30, { ends: fc.tuple(between(0, count * n), between(0, count * n)) }, ({ ends }) => {
        const rows = ends.toSorted((a, b) => a - b);
        expectSame(stack.dequantize({ rows }), all.subarray(rows[0] * k, rows[1] * k));
      });
    });

    test("zeros stay zeros", () => {
      expectSame(
        engine.quantize(new Float32Array(99), { shape: [3, 33], format, block }).dequantize(),
        new Float32Array(99),
      );
    });

    test
      .runIf(block === undefined)
      .each([[[1024, 1024]], [[1001, 1000]], [[1_000_000]], [[9, 100_000]], [[64, 16384]], [[4, 256, 1024]]])(
      "shape %j takes within 3%% of the format's bits",
      (shape) => {
        const length = shape.reduce((a, b) => a * b);
        using tensor = engine.quantize(new Float32Array(length), { shape, ...options });
        const ratio = (8 * tensor.byteLength) / length / bitsPerValue;
        expect(ratio).toBeGreaterThanOrEqual(1);
        expect(ratio).toBeLessThan(1.03);
      },
    );
  });

  test("a sliver of padding from another tool is not a value", () => {
    const parts = { format: "mxfp4", shape: [1], elements: Uint8Array.of(0x72), scales: Uint8Array.of(127) };
    const tensor = engine.fromParts(parts);
    expect(engine.dot(tensor, tensor)).toBe(1);
  });
});
