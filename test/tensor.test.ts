import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { gaussian, seededUniform } from "../src/cli/random.ts";
import { FORMAT_NAMES, FORMATS } from "../src/formats/formats.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { between, check } from "./support/properties.ts";
import * as reference from "./support/reference.ts";

const sets = await startEngines(1, 2, 5);
const RULES = FORMAT_NAMES.flatMap((format) => FORMATS[format].scaleRules.map((scale) => ({ format, scale })));

/** A copy that starts one element into its buffer, and so is not aligned to eight bytes. */
function unaligned(values) {
  const padded = new values.constructor(values.length + 1);
  padded.set(values, 1);
  return padded.subarray(1);
}

function expectParts(got, want) {
  expectSame(got.elements, want.elements);
  expectSame(got.scales, want.scales);
  expect(got.tensorScale).toBe(want.tensorScale);
}

describe.each(sets)("$name", ({ engine, engines }) => {
  test.each(RULES)("$format $scale matches the reference on any shape and magnitude", ({ format, scale }) => {
    check(40, { n: between(1, 20), k: between(1, 150), exponent: between(-149, 124) }, ({ seed, n, k, exponent }) => {
      const values = gaussian(n * k, seed, 2 ** exponent);
      const expected = reference.quantize(values, k, format, scale);
      using tensor = engine.quantize(unaligned(values), { shape: [n, k], format, scale });
      expectParts(tensor.toParts(), expected);
      expectSame(tensor.dequantize(), reference.dequantize(expected));
    });
  });

  describe.each(FORMAT_NAMES)("%s", (format) => {
    test.each([[[700_001]], [[523, 1001]], [[30_001, 7]]])(
      "shape %j goes through many slabs on any thread count",
      (shape) => {
        const values = gaussian(
          shape.reduce((a, b) => a * b),
          1,
        ).map(reference.roundToBf16);
        const expected = reference.quantize(values, shape.at(-1), format);
        const dequantized = reference.dequantize(expected);
        const [bf16In, bf16Out] = [values, dequantized].map((all) => Uint16Array.from(all, reference.toBf16));
        for (const each of engines) {
          using tensor = each.quantize(values, { shape, format });
          using fromBf16 = each.quantize(unaligned(bf16In), { shape, format });
          using imported = each.fromParts({ ...expected, shape });
          for (const made of [tensor, fromBf16, imported]) expectParts(made.toParts(), expected);
          expectSame(tensor.dequantize({ out: unaligned(values) }), dequantized);
          expectSame(tensor.dequantize({ out: new Uint16Array(values.length) }), bf16Out);
        }
      },
    );

    test("any codes survive fromParts and toParts, and decode as the reference does", () => {
      check(30, { n: between(1, 20), k: between(1, 600) }, ({ seed, n, k }) => {
        const uniform = seededUniform(seed);
        const codes = (length, limit) => new Uint8Array(length).map(() => uniform() * limit);
        const scales = codes(n * Math.ceil(k / reference.GROUP[format]), 256);
        const tensorScale = format === "nvfp4" ? Math.fround(uniform()) : undefined;
        const parts = {
          format,
          shape: [n, k],
          elements: reference.packCodes(codes(n * k, 16), k),
          scales,
          tensorScale,
        };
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
        format,
      });
      const all = stack.dequantize();
      matrices.forEach((matrix, index) => {
        const expected = reference.quantize(matrix, k, format);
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
      expectSame(engine.quantize(new Float32Array(99), { shape: [3, 33], format }).dequantize(), new Float32Array(99));
    });

    test.each([[[1024, 1024]], [[1001, 1000]], [[1_000_000]], [[9, 100_000]], [[64, 16384]], [[4, 256, 1024]]])(
      "shape %j takes within 3%% of the format's bits",
      (shape) => {
        const length = shape.reduce((a, b) => a * b);
        using tensor = engine.quantize(new Float32Array(length), { shape, format });
        const ratio = (8 * tensor.byteLength) / length / { mxfp4: 4.25, nvfp4: 4.5 }[format];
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
