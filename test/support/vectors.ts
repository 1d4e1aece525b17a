// The vectors made by other implementations, and how an engine is held to them. This runs in any runtime: `read` gives
// the tensors of a file in fixtures/conformance.

import { FORMATS } from "../../src/formats/formats.ts";
import * as reference from "../reference/index.ts";
import { expectSame } from "./assertions.ts";

export const MX_FILES = Object.values(FORMATS)
  .filter(({ scaling }) => scaling === "e8m0")
  .map((format) => [format, format.name === "mxfp4" ? "mxfp4_e2m1" : format.name.replace("-", "_")]);

/** The file and the variant that each set of options must match. */
const VARIANTS = [
  ...MX_FILES.flatMap(([{ name, scaleRules }, file]) =>
    scaleRules.filter((scale) => scale !== "search").map((scale) => [file, scale, { format: name, scale }]),
  ),
  ["nvfp4", "modelopt", { format: "nvfp4" }],
  ["hif4", "gcc", { format: "hif4" }],
  ["q8_0", "gguf", { format: "q8_0" }],
  ...[1, 128].flatMap((rows) => [
    ["fp8_block", `${rows}x128_div`, { format: "fp8-e4m3", scale: "deepseek", block: [rows, 128] }],
    ["fp8_block", `${rows}x128_ue8m0`, { format: "fp8-e4m3", scale: "ue8m0", block: [rows, 128] }],
  ]),
  ...["e4m3", "e5m2"].flatMap((type) =>
    ["tensor", "row"].map((block) => ["fp8_scaled", `${type}_${block}`, { format: `fp8-${type}`, block }]),
  ),
];

/** A unit's four bytes, from its scale code and a byte for each flag. */
function hif4Scales(field) {
  const byteOf = (flags, index) =>
    flags.subarray(8 * index, 8 * index + 8).reduce((byte, flag, bit) => byte | (flag << bit), 0);
  const [octets, quads] = [field("e1_8"), field("e1_16")];
  return Uint8Array.from(
    [...field("scales")].flatMap((code, unit) => [
      code,
      byteOf(octets, unit),
      byteOf(quads, 2 * unit),
      byteOf(quads, 2 * unit + 1),
    ]),
  );
}

export async function casesOf(read, [file, variant, options]) {
  const tensors = await read(file);
  const names = Object.keys(tensors).filter((name) => name.endsWith(`.${variant}.codes`));
  return names.map((name) => {
    const field = (suffix) => tensors[name.replace(/codes$/, suffix)]?.data;
    const { data: x, shape } = tensors[`${name.split(".")[0]}.x`];
    const [codes, dequant, global] = ["codes", "dequant", "global"].map(field);
    const scales = file === "hif4" ? hif4Scales(field) : field("scales");
    return { title: `${file} ${name}`, options, x, shape, codes, scales, dequant, tensorScale: global?.[0] };
  });
}

export async function allCases(read) {
  return (await Promise.all(VARIANTS.map((variant) => casesOf(read, variant)))).flat();
}

/** An NVFP4 zero may have either sign. */
export function expectValues(got, { options, dequant }) {
  const normal = (values) => (options.format === "nvfp4" ? values.map((value) => value + 0) : values);
  expectSame(normal(got), normal(dequant));
}

export function expectParts(parts, { codes, scales, dequant, tensorScale }) {
  expectSame(parts.scales, scales);
  expectSame([parts.tensorScale], [tensorScale]);
  const outsideNanBlocks = (all) => all.filter((_, i) => !Number.isNaN(dequant[i]));
  expectSame(outsideNanBlocks(reference.unpackCodes(parts)), outsideNanBlocks(codes));
}

/** The vectors' inputs and codes for each way of overflowing. */
export function encodings(elements, name) {
  const field = (suffix) => elements[`${name}.${suffix}`]?.data;
  if (name !== "e8m0")
    return { inputs: field("in"), saturate: field("code_sat"), special: field("code") ?? field("code_sat") };
  const [inputs, special] = [field("in"), field("code_nearest")];
  return { inputs, special, saturate: special.map((code, i) => (Number.isNaN(inputs[i]) ? 255 : Math.min(code, 254))) };
}

/** Any code that means NaN will do for another. */
export function expectCodes(elements, name, got, want) {
  const meaning = (code) => (Number.isNaN(elements[`${name}.decode`].data[code]) ? Number.NaN : code);
  expectSame(Array.from(got, meaning), Array.from(want, meaning));
}

export function expectElement(engine, elements, name) {
  const { inputs, saturate, special } = encodings(elements, name);
  expectCodes(elements, name, engine.encode(inputs, name), saturate);
  expectCodes(elements, name, engine.encode(inputs, name, { overflow: "special" }), special);

  const values = elements[`${name}.decode`].data;
  const codes = saturate.constructor.from(values.keys());
  expectSame(engine.decode(codes, name), values);
  expectCodes(elements, name, engine.encode(values, name, { overflow: "special" }), codes);
}

export function expectCase(engine, vector) {
  const { options, shape, x, codes, scales, tensorScale } = vector;
  const tensor = engine.quantize(x, { shape, ...options });
  expectParts(tensor.toParts(), vector);
  expectValues(tensor.dequantize(), vector);
  const { format, block } = options;
  const elements = reference.packCodes(format, codes, shape[1]);
  expectValues(engine.fromParts({ format, shape, block, elements, scales, tensorScale }).dequantize(), vector);
}
