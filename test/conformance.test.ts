import { describe, expect, test } from "vitest";
import { BF16, E2M1, F16, valueTable } from "../src/formats/elements.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";
import { readFixture } from "./support/fixtures.ts";
import * as reference from "./support/reference.ts";

const vectors = {
  mxfp4: await readFixture("conformance/mxfp4_e2m1.safetensors"),
  nvfp4: await readFixture("conformance/nvfp4.safetensors"),
};
const products = await readFixture("conformance/matmul.safetensors");
const elements = await readFixture("conformance/elements.safetensors");

const RULES = [
  ...["floor", "rceil", "even", "ceil"].map((scale) => ({ format: "mxfp4", scale, variant: scale })),
  { format: "nvfp4", scale: "absmax", variant: "modelopt" },
];

function casesOf({ format, scale, variant }) {
  const tensors = vectors[format];
  const names = Object.keys(tensors).filter((name) => name.endsWith(`.${variant}.codes`));
  return names.map((name) => {
    const field = (suffix) => tensors[name.replace(/codes$/, suffix)]?.data;
    const { data: x, shape } = tensors[`${name.split(".")[0]}.x`];
    const [codes, scales, dequant, global] = ["codes", "scales", "dequant", "global"].map(field);
    return { title: `${format} ${name}`, format, scale, x, shape, codes, scales, dequant, tensorScale: global?.[0] };
  });
}

const CASES = RULES.flatMap(casesOf);

/** An NVFP4 zero may have either sign. */
function expectValues(got, { format, dequant }) {
  const normal = (values) => (format === "nvfp4" ? values.map((value) => value + 0) : values);
  expectSame(normal(got), normal(dequant));
}

function expectParts(parts, { codes, scales, dequant, tensorScale }) {
  expectSame(parts.scales, scales);
  expect(parts.tensorScale).toBe(tensorScale);
  const outsideNanBlocks = (all) => all.filter((_, i) => !Number.isNaN(dequant[i]));
  expectSame(outsideNanBlocks(reference.unpackCodes(parts)), outsideNanBlocks(codes));
}

test("every case of every rule is found", () => {
  expect(CASES).toHaveLength(4 * 12 + 13);
});

test.each(Object.entries({ e2m1: E2M1, f16: F16, bf16: BF16 }))("the value table of %s", (name, element) => {
  expectSame(valueTable(element), elements[`${name}.decode`].data);
});

test.each(CASES)("the reference: $title", (vector) => {
  const parts = reference.quantize(vector.x, vector.shape[1], vector.format, vector.scale);
  expectParts(parts, vector);
  expectValues(reference.dequantize(parts), vector);
});

test("the reference: BF16", () => {
  const { "bf16.in": inputs, "bf16.code": codes } = elements;
  expectSame(inputs.data.map(reference.roundToBf16), Float32Array.from(codes.data, reference.fromBf16));
});

describe.each(await startEngines(1))("$name", ({ engine }) => {
  test.each(CASES)("$title", (vector) => {
    const { format, scale, shape, x, codes, scales, tensorScale } = vector;
    const tensor = engine.quantize(x, { shape, format, scale });
    expectParts(tensor.toParts(), vector);
    expectValues(tensor.dequantize(), vector);
    const imported = engine.fromParts({
      format,
      shape,
      elements: reference.packCodes(codes, shape[1]),
      scales,
      tensorScale,
    });
    expectValues(imported.dequantize(), vector);
  });

  test.each([
    ["mxfp4", "mxfp4_e2m1.floor"],
    ["nvfp4", "nvfp4.modelopt"],
  ])("%s products", (format, prefix) => {
    const { a, b } = products;
    const w = engine.quantize(b.data, { shape: b.shape, format });
    const results = {
      y: engine.matmul(engine.quantize(a.data, { shape: a.shape, format }), w),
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
