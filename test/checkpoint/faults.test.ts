// Files that would give wrong numbers if they were taken at face value.

import { readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { convertCheckpoint, openCheckpoint } from "../../src/checkpoint/index.ts";
import { gaussian } from "../../src/core/random.ts";
import { expectSame } from "../support/assertions.ts";
import { safetensorsOf } from "../support/safetensors.ts";
import { copyOf, edited, engine, expectTensors, fixture, newPath, readAll, saved } from "./support.ts";

const P = "model.layers.0.mlp.up_proj";
const W = `${P}.weight`;
const scalar = { dtype: "F32", shape: [], data: Float32Array.of(2) };
const remove = (name) => (tensors) => delete tensors[name];
const add =
  (name, tensor = scalar) =>
  (tensors) =>
    Object.assign(tensors, { [name]: tensor });
const halve = (name) => (tensors) => {
  const { shape, data } = tensors[name];
  Object.assign(tensors[name], { shape: [shape[0], shape[1] / 2], data: data.subarray(0, data.length / 2) });
};
const configure = (fields) => (_, config) => Object.assign(config.quantization_config, fields);

test.each([
  ["modelopt-nvfp4", remove(`${W}_scale_2`), `is missing its scale, "${W}_scale_2"`],
  ["modelopt-nvfp4", remove(`${W}_scale`), "missing its scale"],
  ["modelopt-fp8", remove(`${W}_scale`), "is F8_E4M3 and is missing its scale"],
  ["ct-nvfp4", remove(`${W}_global_scale`), `is missing its scale, "${W}_global_scale"`],
  ["ct-mxfp4", remove(`${W}_scale`), `is missing its scale, "${W}_scale"`],
  ["mlx-mxfp4", remove(`${P}.scales`), `is missing its scale, "${P}.scales"`],
  ["model-llama", add(`${W}_scale`), `has "${W}_scale", which its format does not use`],
  ["model-llama", add(`${P}.scale_weight`), "which its format does not use"],
  ["modelopt-fp8", add(`${W}_scale_2`), "which its format does not use"],
  ["modelopt-nvfp4", add(`${P}.pre_quant_scale`), "pre_quant_scale"],
  ["ct-fp8-channel", add(`${W}_zero_point`), "weight_zero_point"],
  ["modelopt-nvfp4", halve(`${W}_scale`), "to have shape [128, 4], but it has [128, 2]"],
  ["modelopt-mxfp8", halve(`${W}_scale`), "to have shape [96, 2], but it has [96, 1]"],
  ["mlx-nvfp4", halve(`${P}.scales`), "to have shape [96, 4], but it has [96, 2]"],
  ["fp8-block-16bit-scales", configure({ weight_block_size: [64, 64] }), "its tiles of [64, 64] need [3, 3]"],
  ["fp8-block-16bit-scales", configure({ weight_block_size: undefined }), "gives the size of their tiles"],
  ["ct-nvfp4", configure({ transform_config: { config_groups: {} } }), "transform_config"],
  ["ct-mxfp4", (tensors) => Object.assign(tensors[`${W}_packed`], { dtype: "I32", shape: [96, 8] }), "packed integers"],
  ["mlx-mxfp4", (_, config) => delete config.quantization.mode, 'mode "affine"'],
  ["quark-mxfp4", configure({ global_quant_config: { weight: { dtype: "mx" } } }), `Quark's "mx"`],
])("%s, case %#: the error names the file, the tensor and the cause", async (name, change, cause) => {
  const folder = await edited(name, change);
  await using checkpoint = await openCheckpoint(folder);
  const { error } = checkpoint.tensors.get(W);
  expect(error).toContain(`${join(folder, "model.safetensors")}: tensor "${W}" `);
  expect(error).toContain(cause);
  await expect(checkpoint.load(engine, W)).rejects.toThrow(error);
  await expect(checkpoint.read(engine, W)).rejects.toThrow(error);
  await expect(convertCheckpoint(engine, folder, newPath(), { format: "bf16" })).rejects.toThrow(": tensor ");
  expect(await checkpoint.read(engine, "model.layers.0.input_layernorm.weight")).toHaveLength(64);
});

test("a scale with no weight is listed as a fault", async () => {
  await using checkpoint = await openCheckpoint(await edited("modelopt-mxfp4", remove(W)));
  expect(checkpoint.tensors.get(`${W}_scale`).error).toContain("a weight that is not there");
});

test("image models' scale_weight is applied", async () => {
  const folder = await edited("modelopt-fp8", (tensors) => {
    tensors[`${P}.scale_weight`] = tensors[`${W}_scale`];
    delete tensors[`${W}_scale`];
  });
  expectTensors(await readAll(folder), await readAll(fixture("modelopt-fp8")));
});

test("NaN scales are found, and reach the values that they touch", async () => {
  const folder = await edited("modelopt-nvfp4", (tensors) => tensors[`${W}_scale`].data.fill(0x7f, 1, 3));
  await using checkpoint = await openCheckpoint(folder);
  expect(await checkpoint.check(W)).toBe("has 2 NaN scales");
  expect((await checkpoint.read(engine, W)).filter(Number.isNaN)).toHaveLength(32);
  await expect(convertCheckpoint(engine, folder, newPath("out.gguf"), { format: "nvfp4" })).rejects.toThrow(
    `"${W}" has NaN`,
  );
});

test("ModelOpt's fused experts, and gpt-oss's unquantized ones, are turned to [E, N, K]", async () => {
  const [e, n, k] = [2, 6, 32];
  using stack = engine.quantize(gaussian(e * n * k, 1), { shape: [e, n, k], format: "nvfp4" });
  const parts = { ...stack.toParts(), tensorScale: 0.25 };
  using twin = engine.fromParts(parts);
  const want = twin.dequantize();
  const turn = (dtype, data) => {
    const width = data.length / e / n;
    const at = (i) => Math.floor(i / n / width) * n * width + (i % n) * width + (Math.floor(i / n) % width);
    return { dtype, shape: [e, width, n], data: data.map((_, i) => data[at(i)]) };
  };
  const tensors = await readAll(
    saved({
      "a.experts.down_proj": turn("U8", parts.elements),
      "a.experts.down_proj_weight_scale": turn("F8_E4M3", parts.scales),
      "a.experts.down_proj_weight_scale_2": { ...scalar, data: Float32Array.of(0.25) },
      "b.experts.down_proj": turn("F32", want),
      "b.experts.down_proj_bias": scalar,
    }),
  );
  for (const name of ["a", "b"]) {
    expect(tensors[`${name}.experts.down_proj`].shape).toEqual([e, n, k]);
    expectSame(tensors[`${name}.experts.down_proj`].data, want);
  }
});

test("a GGUF type that is not decoded refuses only its tensor", async () => {
  const bytes = readFileSync(fixture("gguf-container", "model.gguf"));
  const typeAt = bytes.indexOf("q8_0.weight") + "q8_0.weight".length + 4 + 2 * 8;
  for (const [type, format] of [
    [12, "q4_k"],
    [4, "type 4"],
  ]) {
    bytes.writeUInt32LE(type, typeAt);
    await using checkpoint = await openCheckpoint(bytes);
    expect(checkpoint.tensors.get("q8_0.weight").format).toBe(format);
    await expect(checkpoint.read(engine, "q8_0.weight")).rejects.toThrow(/"q8_0.weight" is of type .* not supported/);
    expect(await checkpoint.read(engine, "mxfp4_3d.weight")).toHaveLength(576);
  }
});

test("a name that comes twice with the same range is refused", async () => {
  const bytes = safetensorsOf({ a: scalar, b: scalar })
    .toString("latin1")
    .replace('"b"', '"a"')
    .replace("[4,8]", "[0,4]");
  await expect(openCheckpoint(Buffer.from(bytes.slice(0, -4), "latin1"))).rejects.toThrow("names a tensor twice");
});

const INDEX = "model.safetensors.index.json";
const SHARD = "model-00002-of-00002.safetensors";

test.each(["../x.safetensors", "/etc/x", "a/../../x", "C:\\x", "..\\x", "https://example.com/x", ""])(
  "the shard name %j is refused",
  async (name) => {
    const folder = copyOf("deepseek-v3-fp8");
    writeFileSync(
      join(folder, INDEX),
      readFileSync(join(folder, INDEX), "utf8").replaceAll(`"${SHARD}"`, JSON.stringify(name)),
    );
    await expect(openCheckpoint(folder)).rejects.toThrow("outside the checkpoint's folder");
  },
);

test("symbolic links out of the folder work, as in the Hugging Face cache", async () => {
  const folder = copyOf("deepseek-v3-fp8");
  renameSync(join(folder, SHARD), join(folder, "../blob"));
  symlinkSync("../blob", join(folder, SHARD));
  expectTensors(await readAll(folder), await readAll(fixture("deepseek-v3-fp8")));
});

test.each([
  ["deepseek-v3-fp8", SHARD],
  ["gguf-moe-nvfp4", "model-00002-of-00002.gguf"],
])("%s: any part brings the others, and a missing one is named", async (name, part) => {
  const folder = copyOf(name);
  expectTensors(await readAll(join(folder, part)), await readAll(folder));
  rmSync(join(folder, part));
  await expect(openCheckpoint(folder)).rejects.toThrow(`has no file "${part}"`);
});

test("a BOM and CRLF in the config and the index change nothing", async () => {
  const folder = copyOf("deepseek-v3-fp8");
  for (const name of [INDEX, "config.json"])
    writeFileSync(join(folder, name), `\ufeff${readFileSync(join(folder, name), "utf8").replaceAll("\n", "\r\n")}`);
  expectTensors(await readAll(folder), await readAll(fixture("deepseek-v3-fp8")));
  writeFileSync(join(folder, "config.json"), "{");
  await expect(openCheckpoint(folder)).rejects.toThrow("config.json is not JSON");
});

test("bad arguments", async () => {
  await expect(openCheckpoint(5)).rejects.toThrow("source must be a path");
  await expect(openCheckpoint([])).rejects.toThrow("source must be a path");
  await expect(openCheckpoint("hf:../x")).rejects.toThrow("must be like hf:owner/name");
  await expect(openCheckpoint(Buffer.from("version https://git-lfs"))).rejects.toThrow("Git LFS pointer");
  const checkpoint = await openCheckpoint(fixture("safetensors-dtypes"));
  await expect(checkpoint.load("bf16")).rejects.toThrow("engine must be an Engine");
  await expect(checkpoint.load(engine, "nope")).rejects.toThrow('has no tensor "nope"');
  await expect(checkpoint.load(engine, "scalar")).rejects.toThrow("Use read");
  await expect(checkpoint.read(engine, "bf16", { rows: [0, 4] })).rejects.toThrow(
    "rows[1] must be an integer from 0 to 3",
  );
  await checkpoint.close();
  await expect(checkpoint.read(engine, "bf16")).rejects.toThrow("the checkpoint has been closed");
});
