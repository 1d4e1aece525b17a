import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gguf } from "@huggingface/gguf";
import { describe, expect, test } from "vitest";
import { convertCheckpoint, openCheckpoint } from "../../src/checkpoint/index.ts";
import { gaussian } from "../../src/core/random.ts";
import { RelativeError } from "../../src/formats/relative-error.ts";
import { FORMATS } from "../../src/index.ts";
import { expectSame } from "../support/assertions.ts";
import { tensorsOf } from "../support/safetensors.ts";
import { copyOf, edited, engine, expectTensors, fixture, MANIFEST, newPath, readAll, saved } from "./support.ts";

async function convert(source, options, name = options.layout === "gguf" ? "out.gguf" : "out") {
  const path = newPath(name);
  const report = await convertCheckpoint(engine, source, path, options);
  return { path, report, tensors: await readAll(path) };
}

const searchIn = (format) => FORMATS[format].scaleRules.find((rule) => rule === "search");

function roundTrip({ data, shape }, { format, block, scale = searchIn(format) }) {
  using tensor = engine.quantize(data, { shape, format, block, scale });
  return tensor.dequantize();
}

const matrixOf = (shape, seed) => ({
  dtype: "F32",
  shape,
  data: gaussian(
    shape.reduce((a, b) => a * b),
    seed,
    0.02,
  ),
});
const configOf = (path) => JSON.parse(readFileSync(join(path, "config.json"), "utf8"));
const namesIn = (tensors, format) =>
  Object.keys(tensors)
    .filter((name) => tensors[name].format === format)
    .sort();

const RECIPES = [
  ...Object.values(FORMATS).map(({ name, scaling }) => ({
    format: name,
    layout: scaling === "none" ? undefined : "narrowfloat",
  })),
  ...["nvfp4", "mxfp4", "mxfp8-e4m3", "fp8-e4m3"].map((format) => ({ format, layout: "compressed-tensors" })),
  ...["tensor", [128, 128], [3, 48]].flatMap((block) => [
    { format: "fp8-e4m3", block, layout: "compressed-tensors" },
    { format: "hif8", block, layout: "narrowfloat" },
  ]),
  { format: "fp8-e4m3", block: [128, 128], scale: "ue8m0", layout: "deepseek" },
  ...["mxfp4", "nvfp4", "q8_0", "f16"].map((format) => ({ format, layout: "gguf" })),
];

describe("what is written reads back as the engine quantizes it", () => {
  // The first takes two slabs, and its largest value is in the second.
  const tensors = {
    "a.weight": matrixOf([2200, 1984], 1),
    "b.weight": matrixOf([3, 7, 64], 2),
    "c.weight": matrixOf([5, 45], 3),
  };
  tensors["a.weight"].data[2199 * 1984] = 0.3;
  const source = saved(tensors);

  test.each(RECIPES)("$format $block in $layout", async (recipe) => {
    const { path, report, tensors: got } = await convert(source, recipe);
    const width = FORMATS[recipe.format].block;
    const isRaggedLeft = width !== undefined && recipe.layout !== "narrowfloat";
    expect(report.notes.some((note) => note.includes('Left "c.weight" in high precision'))).toBe(isRaggedLeft);
    await using checkpoint = await openCheckpoint(path);
    for (const [name, original] of Object.entries(tensors)) {
      const want = name === "c.weight" && isRaggedLeft ? original.data : roundTrip(original, recipe);
      // compressed-tensors stores the reciprocal of the tensor scale.
      const tolerance = recipe.format === "nvfp4" && recipe.layout === "compressed-tensors" ? 5e-7 : 0;
      expectTensors({ got: got[name] }, { got: { ...original, data: want } }, tolerance);
      using loaded = await checkpoint.load(engine, name);
      expectSame(loaded.dequantize(), got[name].data);
      expect(report.tensors.find((each) => each.name === name).error ?? 0).toBeCloseTo(
        new RelativeError().add(want, original.data).value,
        9,
      );
    }
  });
});

describe("converting between layouts of one format keeps the codes", () => {
  test.each([
    ["modelopt-nvfp4", { format: "nvfp4" }, "compressed-tensors"],
    ["mlx-nvfp4", { format: "nvfp4" }, "compressed-tensors"],
    ["gguf-moe-nvfp4", { format: "nvfp4", layout: "narrowfloat" }, "narrowfloat"],
    ["gguf-gpt-oss", { format: "mxfp4", layout: "gguf" }, "gguf"],
    ["gguf-moe-nvfp4", { format: "nvfp4", layout: "gguf" }, "gguf"],
    ["quark-mxfp4", { format: "mxfp4" }, "compressed-tensors"],
    ["model-gpt-oss", { format: "mxfp4" }, "gpt-oss"],
    ["gpt-oss-original", { format: "mxfp4" }, "gpt-oss"],
    ["modelopt-mxfp8", { format: "mxfp8-e4m3" }, "compressed-tensors"],
    ["modelopt-fp8", { format: "fp8-e4m3" }, "compressed-tensors"],
    ["deepseek-v3-fp8", { format: "fp8-e4m3" }, "compressed-tensors"],
    ["ct-fp8-block", { format: "fp8-e4m3", layout: "deepseek" }, "deepseek"],
  ])("%s to %j", async (name, options, layout) => {
    const { path, report, tensors } = await convert(fixture(name), options);
    expect(report.layout).toBe(layout);
    expectTensors(tensors, await readAll(fixture(name)), MANIFEST[name].rel_tol);
    await using before = await openCheckpoint(fixture(name));
    await using after = await openCheckpoint(path);
    for (const weight of Object.keys(MANIFEST[name].quantized)) {
      using want = await before.load(engine, weight);
      using got = await after.load(engine, weight);
      expect({ ...got.toParts(), tensorScale: 0 }).toEqual({ ...want.toParts(), tensorScale: 0 });
    }
  });

  test.each([
    ["gguf-gpt-oss", "mxfp4"],
    ["gguf-llama-nvfp4", "nvfp4"],
    ["gguf-moe-nvfp4", "nvfp4"],
  ])("our GGUF is llama.cpp's %s", async (name, format) => {
    const { path, tensors } = await convert(fixture(MANIFEST[name].converted_from), { format }, "OUT.GGUF");
    const theirs = await readAll(fixture(name));
    expectTensors(tensors, theirs, MANIFEST[name].rel_tol);
    expect(namesIn(tensors, format)).toEqual(namesIn(theirs, format));
    const { metadata } = await gguf(path, { allowLocalFile: true });
    await using original = await openCheckpoint(fixture(name));
    const settings = [...original.metadata].filter(([key]) => !/^(general|split)\.|yarn_beta/.test(key));
    expect(metadata).toMatchObject(Object.fromEntries(settings));
  });
});

test("Llama 3's RoPE and the order of Q and K are as llama.cpp's converter has them", async () => {
  const { tensors } = await convert(fixture("model-llama"), { format: "bf16", layout: "gguf" });
  const theirs = await readAll(fixture("gguf-llama-mxfp4"));
  expectTensors({ rope: tensors["rope_freqs.weight"] }, { rope: theirs["rope_freqs.weight"] }, 1e-6);
  for (const [name, { data }] of Object.entries(theirs))
    expect(new RelativeError().add(tensors[name].data, data).value).toBeLessThan(0.15);
});

test.each(["ct-mixed", "mlx-nvfp4", "deepseek-v4", "model-gpt-oss", "safetensors-dtypes"])(
  "%s to f32 is dequantized",
  async (name) => {
    const { path, tensors } = await convert(fixture(name), { format: "f32" });
    expectTensors(tensors, await readAll(fixture(name)));
    expect(Object.keys(MANIFEST[name].quantized).filter((weight) => tensors[weight].format !== "f32")).toEqual([]);
    expect(JSON.stringify(configOf(path))).not.toContain("quantization");
  },
);

test("gpt-oss's experts are transposed in bf16, as transformers has them, and come back exactly", async () => {
  const { path } = await convert(fixture("model-gpt-oss"), { format: "bf16" });
  const stored = await tensorsOf(readFileSync(join(path, "model.safetensors")));
  expect(stored["model.layers.0.mlp.experts.gate_up_proj"].shape).toEqual([4, 64, 192]);
  expectTensors((await convert(path, { format: "mxfp4" })).tensors, await readAll(fixture("model-gpt-oss")));
});

test("Q, K and V share a tensor scale in compressed-tensors, and so do gate and up", async () => {
  const { path } = await convert(fixture("model-llama"), { format: "nvfp4" });
  const stored = await tensorsOf(readFileSync(join(path, "model.safetensors")));
  const scales = (...modules) =>
    new Set(modules.map((module) => stored[`model.layers.1.${module}_proj.weight_global_scale`].data[0])).size;
  expect([
    scales("self_attn.q", "self_attn.k", "self_attn.v"),
    scales("mlp.gate", "mlp.up"),
    scales("mlp.up", "self_attn.k"),
  ]).toEqual([1, 1, 2]);
  const original = await readAll(fixture("model-llama"));
  const largest = Math.max(
    ...["gate", "up"].flatMap((kind) => [...original[`model.layers.1.mlp.${kind}_proj.weight`].data].map(Math.abs)),
  );
  expect(stored["model.layers.1.mlp.up_proj.weight_global_scale"].data[0] * largest).toBeCloseTo(2688, 2);
});

test("a matrix of zeros stays zeros", async () => {
  const source = saved({ "a.weight": { dtype: "F32", shape: [2, 64], data: new Float32Array(128) } });
  for (const layout of ["compressed-tensors", "gguf"])
    expectTensors((await convert(source, { format: "nvfp4", layout })).tensors, await readAll(source));
});

test("what is kept", async () => {
  const plainMatrices = async (options) => {
    const { path, tensors } = await convert(fixture("ct-nvfp4-moe"), { format: "mxfp4", ...options });
    const names = Object.keys(tensors).filter(
      (name) => tensors[name].shape.length === 2 && tensors[name].format !== "mxfp4",
    );
    expect(
      configOf(path)
        .quantization_config.ignore.map((module) => `${module}.weight`)
        .sort(),
    ).toEqual(names.sort());
    return names.map((name) => name.replace(/^model\.(layers\.0\.)?|\.weight$/g, ""));
  };
  expect(await plainMatrices({})).toEqual(["lm_head", "embed_tokens", "mlp.gate"]);
  expect(await plainMatrices({ keepDefaults: false })).toEqual([]);
  expect(await plainMatrices({ keepDefaults: false, keep: ["experts.1.*up_proj", "o_proj", /[qk]_proj/] })).toEqual([
    "mlp.experts.1.up_proj",
    "self_attn.k_proj",
    "self_attn.o_proj",
    "self_attn.q_proj",
  ]);
});

test("the tokenizer's files are copied, and become GGUF's vocabulary", async () => {
  const source = copyOf("model-llama");
  const tokenizer = {
    model: { type: "BPE", vocab: { a: 0, b: 1, ab: 2 }, merges: [["a", "b"]] },
    pre_tokenizer: { type: "ByteLevel" },
    added_tokens: [{ id: 3, content: "<end>", special: true }],
  };
  writeFileSync(join(source, "tokenizer.json"), JSON.stringify(tokenizer));
  writeFileSync(
    join(source, "tokenizer_config.json"),
    JSON.stringify({ eos_token: "<end>", chat_template: "{{ x }}" }),
  );
  const { path } = await convert(source, { format: "mxfp4" });
  expect(readFileSync(join(path, "tokenizer.json"), "utf8")).toBe(JSON.stringify(tokenizer));
  const { metadata } = await gguf((await convert(path, { format: "mxfp4", layout: "gguf" })).path, {
    allowLocalFile: true,
  });
  expect(metadata).toMatchObject({
    "tokenizer.ggml.pre": "gpt-2",
    "tokenizer.ggml.merges": ["a b"],
    "tokenizer.ggml.eos_token_id": 3,
    "tokenizer.chat_template": "{{ x }}",
  });
  expect(metadata["tokenizer.ggml.tokens"].slice(2, 5)).toEqual(["ab", "<end>", "[PAD4]"]);
  expect(metadata["tokenizer.ggml.token_type"].slice(2, 5)).toEqual([1, 3, 5]);
});

test("the config's numbers are written as they were", async () => {
  const source = copyOf("model-llama");
  const fields = ['"a": 7.0', '"b": -Infinity', '"c": 12345678901234567890', '"d": "1.0 \\" NaN"'];
  writeFileSync(join(source, "config.json"), `{${fields}}`);
  const text = readFileSync(join((await convert(source, { format: "mxfp4" })).path, "config.json"), "utf8");
  for (const field of fields) expect(text).toContain(field);
});

test.each([
  [{ block: "tensor" }, "fp8-e4m3"],
  [{ layout: "deepseek" }, "f32"],
])("FP8 that is kept loses nothing with %j", async (options, format) => {
  const name = "model.layers.0.self_attn.q_proj.weight";
  const { tensors } = await convert(fixture("ct-fp8-channel"), { format: "fp8-e4m3", keep: "q_proj", ...options });
  expect(tensors[name].format).toBe(format);
  expectSame(tensors[name].data, (await readAll(fixture("ct-fp8-channel")))[name].data);
});

test("gpt-oss's config names the experts that were kept", async () => {
  const { path: source } = await convert(fixture("model-gpt-oss"), { format: "bf16" });
  const { path } = await convert(source, { format: "mxfp4", keep: "layers.0" });
  expect(configOf(path).quantization_config.modules_to_not_convert).toContain("model.layers.0.mlp.experts");
  await expect(convert(source, { format: "mxfp4", keep: "down_proj" })).rejects.toThrow("just one matrix");
});

test("one shard of two, with no index, opens by name but is not converted", async () => {
  const folder = copyOf("model-llama");
  const shard = join(folder, "model-00001-of-00002.safetensors");
  renameSync(join(folder, "model.safetensors"), shard);
  expect(Object.keys(await readAll(shard))).toHaveLength(21);
  for (const source of [shard, folder])
    await expect(convert(source, { format: "mxfp4" })).rejects.toThrow("is one of 2 shards");
});

test("progress rises from 0 to 1", async () => {
  const shares = [];
  await convert(fixture("model-llama"), { format: "hif4", onProgress: (share) => shares.push(share) });
  expect([shares[0], shares.at(-1), shares]).toEqual([0, 1, shares.toSorted((a, b) => a - b)]);
});

const UP = "model.layers.0.mlp.up_proj.weight";
const withValue = (bits) => (tensors) => tensors[UP].data.fill(bits, 65, 66);

test.each([
  [{ format: "fp4" }, "format must be one of"],
  [{ format: "hif8", layout: "gguf" }, "format for the layout gguf must be one of"],
  [{ format: "mxfp4", layout: "deepseek" }, "format for the layout deepseek"],
  [{ format: "nvfp4", scale: "floor" }, "scale for nvfp4 must be"],
  [{ format: "mxfp4", block: "row" }, "block must be 32 for mxfp4"],
  [{ format: "mxfp4", keep: "layers.7" }, 'keep "layers.7" matches no tensor'],
  [{ format: "mxfp4", keep: "*" }, "no tensor would be in mxfp4"],
  [{ format: "mxfp4", overwrite: true }, 'options has no "overwrite"'],
  [{ format: "mxfp4" }, `tensor "${UP}" has NaN in row 1, column 1`, withValue(0x7fc0)],
  [{ format: "nvfp4" }, `tensor "${UP}" has Infinity in row 1, column 1`, withValue(0x7f80)],
  [{ format: "f16" }, "which overflows f16", withValue(0x4800)],
  [
    { format: "mxfp4", layout: "gguf" },
    'model_type "gemma"',
    (_, config) => Object.assign(config, { model_type: "gemma" }),
  ],
  [{ format: "mxfp4", layout: "gguf" }, "hidden_act", (_, config) => Object.assign(config, { hidden_act: "gelu" })],
  [
    { format: "mxfp4", layout: "gguf" },
    '"extra" has no place',
    (tensors) => Object.assign(tensors, { extra: tensors[UP] }),
  ],
  ...[
    ["partial_rotary_factor", { partial_rotary_factor: 0.5 }],
    [
      "beta_fast",
      { rope_parameters: { rope_type: "yarn", factor: 2, original_max_position_embeddings: 64, beta_fast: 8 } },
    ],
    ["has no rms_norm_eps", { rms_norm_eps: undefined }],
    ['"blk.1.attn_q.weight" of shape [32, 64]', { head_dim: 8 }],
    ['"blk.2.attn_q.weight"', { num_hidden_layers: 3 }],
  ].map(([message, fields]) => [
    { format: "q8_0", layout: "gguf" },
    message,
    (_, config) => Object.assign(config, fields),
  ]),
])("%j is refused: %s", async (options, message, change = () => {}) => {
  const path = newPath();
  await expect(convertCheckpoint(engine, await edited("model-llama", change), path, options)).rejects.toThrow(message);
  expect([existsSync(path), engine.info.bytesInUse]).toEqual([false, 0]);
});
