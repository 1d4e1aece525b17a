// The library and the reference, against vectors made by other implementations.

import { describe, expect, test } from "vitest";
import { ELEMENT_NAMES, ELEMENTS, valueTable } from "../src/formats/elements.ts";
import * as reference from "./reference/index.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { readFixture } from "./support/fixtures.ts";
import {
  allCases,
  casesOf,
  encodings,
  expectCase,
  expectCodes,
  expectElement,
  expectParts,
  expectValues,
  MX_FILES,
} from "./support/vectors.ts";

const read = (file) => readFixture(`conformance/${file}.safetensors`);
const products = await read("matmul");
const elements = await read("elements");

const CASES = await allCases(read);

test("every case of every variant is found", () => {
  const counts = {
    mx: 5 * 4 * 12,
    mxint8: 11,
    nvfp4: 13,
    hif4: 12,
    q8: 7,
    fp8Block: 2 * (11 + 7),
    fp8Scaled: 4 * 11 - 1,
  };
  expect(CASES).toHaveLength(Object.values(counts).reduce((a, b) => a + b));
});

test.each(ELEMENT_NAMES)("the record of %s", (name) => {
  const values = elements[`${name}.decode`].data;
  const element = ELEMENTS[name];
  expectSame(valueTable(element), values);
  const positive = values.filter((value) => value > 0 && value < Infinity).sort();
  expect([element.minPositive, element.max]).toEqual([positive[0], positive.at(-1)]);
  expect(element.nanCode !== undefined && Number.isNaN(values[element.nanCode])).toBe(values.includes(Number.NaN));
  expect(element.infinityCode ?? -1).toBe(values.indexOf(Infinity));
});

test.each(ELEMENT_NAMES.filter((name) => name in reference.TYPES))("the reference: %s", (name) => {
  const type = reference.TYPES[name];
  const { inputs, saturate, special } = encodings(elements, name);
  expectSame(type.values, elements[`${name}.decode`].data);
  expectCodes(
    elements,
    name,
    Array.from(inputs, (value) => reference.encode(value, type)),
    saturate,
  );
  expectCodes(
    elements,
    name,
    Array.from(inputs, (value) => reference.encode(value, type, false)),
    special,
  );
});

test.each(CASES)("the reference: $title", (vector) => {
  const parts = reference.quantize(vector.x, vector.shape[1], vector.options.format, vector.options);
  expectParts(parts, vector);
  expectValues(reference.dequantize(parts), vector);
});

/** The prefix of the expected products, and the options for `a` and `b`. */
const PRODUCTS = [
  ...MX_FILES.map(([{ name }, file]) => [`${file}.floor`, { format: name }]),
  ["mxfp8_e4m3.rceil", { format: "mxfp8-e4m3", scale: "rceil" }],
  ["nvfp4.modelopt", { format: "nvfp4" }],
  ["hif4.gcc", { format: "hif4" }],
  ["hif8.cast", { format: "hif8", scale: "none" }],
  ["fp8_scaled.e4m3_row", { format: "fp8-e4m3" }],
  ["fp8_block.div", { format: "fp8-e4m3", scale: "deepseek", block: [128, 128] }],
  ["fp8_block.ue8m0", { format: "fp8-e4m3", scale: "ue8m0", block: [128, 128] }],
];

test("every product is found", () => {
  const prefixes = Object.keys(products).filter((name) => name.endsWith(".y"));
  expect(PRODUCTS.map(([prefix]) => `${prefix}.y`).sort()).toEqual(prefixes.sort());
});

describe.each(await startEngines(1))("$name", ({ engine }) => {
  test.each(ELEMENT_NAMES)("encode and decode %s", (name) => {
    expectElement(engine, elements, name);
  });

  test.each(["bf16", "f16"])("%s as a format", (format) => {
    const { inputs, special } = encodings(elements, format);
    expectCodes(
      elements,
      format,
      engine.quantize(inputs, { shape: [inputs.length], format }).toParts().elements,
      special,
    );
  });

  test("hif8 as a format, with no scale", () => {
    const { inputs, saturate } = encodings(elements, "hif8");
    const isKept = (_, i) => Number.isFinite(inputs[i]);
    const values = inputs.filter(isKept);
    const tensor = engine.quantize(values, { shape: [values.length], format: "hif8", scale: "none" });
    expectSame(tensor.toParts().elements, saturate.filter(isKept));
  });

  test.each(CASES)("$title", (vector) => {
    expectCase(engine, vector);
  });

  test("HiF4's metadata is in CANN's order", async () => {
    const vectors = await read("hif4");
    const { data, shape } = vectors["gauss.cann.x"];
    const values = data instanceof Uint16Array ? Float32Array.from(data, reference.fromBf16) : data;
    expectSame(engine.quantize(values, { shape, format: "hif4" }).toParts().scales, vectors["gauss.cann.meta"].data);
  });

  test("NVFP4's search is no worse than the sweep in any block", async () => {
    const sweeps = await casesOf(read, ["nvfp4", "sweep", { format: "nvfp4" }]);
    expect(sweeps).toHaveLength(11);
    for (const { x, shape, dequant, tensorScale } of sweeps) {
      const tensor = engine.quantize(x, { shape, format: "nvfp4", scale: "search" });
      expect(tensor.toParts().tensorScale).toBe(tensorScale);
      const ours = tensor.dequantize();
      for (const places of reference.blocksOf("nvfp4", undefined, ...shape)) {
        const error = (values) => places.reduce((sum, place) => sum + (values[place] - x[place]) ** 2, 0);
        expect(error(ours)).toBeLessThanOrEqual(1.00001 * error(dequant));
      }
    }
  });

  test.each(PRODUCTS)("%s products", (prefix, options) => {
    const { a, b } = products;
    const w = engine.quantize(b.data, { shape: b.shape, ...options });
    const results = {
      y: engine.matmul(engine.quantize(a.data, { shape: a.shape, ...options, block: options.block && [1, 128] }), w),
      y_weight_only: engine.matmul(a.data, w, { activations: "f32" }),
    };
    for (const [name, got] of Object.entries(results)) {
      const [want, size] = [name, `${name}_abs`].map((suffix) => products[`${prefix}.${suffix}`].data);
      expect(Math.max(...want.map((value, i) => Math.abs(got[i] - value) / size[i]))).toBeLessThan(
        a.shape[1] * 2 ** -24,
      );
    }
  });

  test("BF16 output rounds as the vectors do", () => {
    const { "bf16.in": inputs, "bf16.code": codes } = elements;
    const one = engine.quantize(Float32Array.of(1), { shape: [1, 1], format: "mxfp4" });
    const out = engine.matmul(inputs.data, one, { activations: "f32", out: new Uint16Array(inputs.data.length) });
    const [got, want] = [out, codes.data].map((bits) =>
      Float32Array.from(bits, (code) => reference.fromBf16(code) + 0),
    );
    expectSame(got, want);
  });
});
