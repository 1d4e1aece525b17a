import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { convertCheckpoint } from "../../src/checkpoint/index.ts";
import { architectureOf } from "../../src/checkpoint/models/architecture.ts";
import { divisorsOf, frequenciesOf, magnitudeOf } from "../../src/checkpoint/models/rope.ts";
import { Settings } from "../../src/checkpoint/models/settings.ts";
import { createEngine } from "../../src/index.ts";
import { loadModel } from "../../src/llm/index.ts";
import { edited, engine, fixture, MANIFEST, newPath, readAll, saved } from "../checkpoint/support.ts";
import { logitsOf } from "../reference/model.ts";
import { expectSame } from "../support/assertions.ts";
import { startEngines } from "../support/engines.ts";
import { readFixture } from "../support/fixtures.ts";
import { asSaved, countSteps, EXACTLY, largestGap, randomIds, randomModel, relativeGap } from "./support.ts";

const MODELS = Object.keys(MANIFEST).filter((name) => existsSync(fixture(name, "logits.safetensors.gz")));
const answersOf = (name) => readFixture(`checkpoints/${name}/logits.safetensors.gz`);
const sets = await startEngines(1, 3);

async function logitsBy(engine, source, options, ids) {
  using model = await loadModel(engine, source, options);
  return await model.logits(ids);
}

test("there are 26 fixtures with logits", () => expect(MODELS).toHaveLength(26));

describe.each(sets)("$name", ({ engines: [single, threaded] }) => {
  test.each(MODELS)("%s has transformers' logits: whole, token by token, and in a batch of streams", async (name) => {
    const { input_ids: ids, logits } = await answersOf(name);
    for (const [options, gapOf, most] of [
      [EXACTLY, largestGap, 1e-4],
      [{}, relativeGap, 0.005],
    ]) {
      for (const [batchTokens, lengths] of [
        [256, [ids.data.length]],
        [1, [ids.data.length]],
        [7, [2, ids.data.length, 1, ids.data.length - 1]],
      ]) {
        using model = await loadModel(threaded, fixture(name, MANIFEST[name].entry), { ...options, batchTokens });
        const counter = countSteps(model);
        const results = await Promise.all(lengths.map((length) => model.logits(ids.data.subarray(0, length))));
        for (const [index, got] of results.entries())
          expect(gapOf(got, logits.data.subarray(0, lengths[index] * logits.shape[1]))).toBeLessThan(most);
        expect(counter.steps).toBe(Math.ceil(lengths.reduce((a, b) => a + b) / batchTokens));
      }
    }
    expect(threaded.info.bytesInUse).toBe(0);
  });

  // These reach each count of rows in the kernel, padded heads, several pages, splits, and windows that cross pages.
  const experts = { num_local_experts: 8, num_experts_per_tok: 3 };
  test.each([
    { num_attention_heads: 2, num_key_value_heads: 2, head_dim: 40, attention_bias: true, mlp_bias: true },
    { num_attention_heads: 6, num_key_value_heads: 2, head_dim: 64, hidden_size: 36, vocab_size: 13 },
    { model_type: "qwen3", num_attention_heads: 5, head_dim: 8, tie_word_embeddings: true, vocab_size: 8 },
    { model_type: "qwen3_moe", ...experts, num_local_experts: 5, moe_intermediate_size: 12, head_dim: 136 },
    { model_type: "gpt_oss", ...experts, sliding_window: 45, num_attention_heads: 8 },
  ])("a long sequence matches the reference with every cache: %j", async (settings) => {
    const { config, tensors, rope } = randomModel(settings);
    const [source, ids] = [saved(asSaved(tensors), config), randomIds(200, config.vocab_size)];
    const want = logitsOf(tensors, config, rope, ids);
    for (const batchTokens of [1, 75]) {
      const got = await logitsBy(single, source, { ...EXACTLY, batchTokens }, ids);
      expect(largestGap(got, want)).toBeLessThan(1e-4);
      expectSame(await logitsBy(threaded, source, { ...EXACTLY, batchTokens }, ids), got);
      // A token that changes experts is far off, so the bound is on the middle one.
      for (const [kvCache, most] of Object.entries({ f16: 1e-3, bf16: 8e-3, "fp8-e4m3": 0.06, "fp8-e5m2": 0.12 })) {
        const rounded = await logitsBy(threaded, source, { kvCache, batchTokens }, ids);
        const row = (logits, index) => logits.slice(index * config.vocab_size, (index + 1) * config.vocab_size);
        const gaps = ids.map((_, index) => relativeGap(row(rounded, index), row(want, index))).sort((a, b) => a - b);
        expect(gaps[100]).toBeLessThan(most);
        expect(gaps[100]).toBeGreaterThan(most / 50);
      }
    }
  });

  test("a row that needs the exact pass gets it, after tokens whose stages are being repeated", async () => {
    const { config, tensors } = randomModel({ hidden_size: 128, num_attention_heads: 4, num_key_value_heads: 4 });
    // Only token 0 has values in one column of each block, which the norm makes huge and the weights ignore.
    const setColumns = (name, value, firstRow = 0) => {
      for (let at = firstRow * 128; at < tensors[name].data.length; at += 32) tensors[name].data[at] = value;
    };
    setColumns("model.embed_tokens.weight", 0, 1);
    setColumns("model.layers.0.input_layernorm.weight", 1e8);
    for (const kind of "qkv") setColumns(`model.layers.0.self_attn.${kind}_proj.weight`, 0);
    const [source, ids, options] = [saved(tensors, config), [1, 2, 0, 3, 0], { format: "mxfp4", batchTokens: 1 }];
    const want = await logitsBy(single, source, { ...options, ...EXACTLY }, ids);
    expect(relativeGap(await logitsBy(single, source, options, ids), want)).toBeLessThan(0.005);
  });
});

test.each(["model-llama", "model-qwen3-fp8", "model-gpt-oss"])(
  "RoPE and the reference are transformers' for %s",
  async (name) => {
    const answers = await answersOf(name);
    const config = JSON.parse(readFileSync(fixture(name, "config.json"), "utf8"));
    const { rope, headSize } = architectureOf(new Settings(name, config));
    const frequencies = frequenciesOf(rope, headSize).map((each, i) => each / divisorsOf(rope, headSize)[i]);
    for (const [i, want] of answers.rope_inv_freq.data.entries()) expect(frequencies[i] / want).toBeCloseTo(1, 5);
    expect(magnitudeOf(rope)).toBeCloseTo(answers.rope_attention_factor.data[0], 6);
    const turns = { frequencies, magnitude: magnitudeOf(rope) };
    const logits = logitsOf(await readAll(fixture(name)), config, turns, [...answers.input_ids.data]);
    expect(largestGap(logits, answers.logits.data)).toBeLessThan(1e-4);
  },
);

test.each([1e-12, 1e9])("the default cache holds values of %d times the usual size", async (factor) => {
  const { config, tensors, rope } = randomModel({ num_hidden_layers: 1 });
  const ids = randomIds(40, config.vocab_size);
  const want = logitsOf(tensors, config, rope, ids);
  for (const [kind, by] of Object.entries({ k: factor, q: 1 / factor, v: factor, o: 1 / factor })) {
    const tensor = tensors[`model.layers.0.self_attn.${kind}_proj.weight`];
    tensor.data = tensor.data.map((value) => value * by);
  }
  expect(relativeGap(await logitsBy(engine, saved(tensors, config), {}, ids), want)).toBeLessThan(0.002);
});

test.each([
  ["model-llama", { format: "nvfp4", keep: "layers.0.mlp" }, { bf16: 5, nvfp4: 11 }],
  ["model-llama", { format: "hif4", scale: "absmax", keepDefaults: false }, { hif4: 16 }],
  ["model-qwen3-fp8", { format: "fp8-e5m2", block: [32, 32] }, { bf16: 1, "fp8-e5m2": 14 }],
  ["model-gpt-oss", { format: "mxfp6-e2m3" }, { bf16: 4, "mxfp6-e2m3": 12 }],
])("quantizing %s while loading is converting it first: %j", async (name, options, formats) => {
  const [path, ids] = [newPath(), randomIds(20, 96)];
  await convertCheckpoint(engine, fixture(name), path, { ...options, layout: "narrowfloat" });
  const shares = [];
  using model = await loadModel(engine, fixture(name), { ...options, onProgress: (share) => shares.push(share) });
  expect([model.info.formats, model.info.weightBytes]).toEqual([formats, engine.info.bytesInUse]);
  expect([shares[0], shares.at(-1), shares]).toEqual([0, 1, shares.toSorted((a, b) => a - b)]);
  expectSame(await model.logits(ids), await logitsBy(engine, path, {}, ids));
});

test.each(["model-llama", "model-qwen3-fp8", "model-gpt-oss"])(
  "our own GGUF of %s has the same logits",
  async (name) => {
    const [path, { input_ids: ids, logits }] = [newPath("model.gguf"), await answersOf(name)];
    await convertCheckpoint(engine, fixture(name), path, { format: "f32" });
    expect(largestGap(await logitsBy(engine, path, EXACTLY, ids.data), logits.data)).toBeLessThan(1e-4);
  },
);

test("narrow activations reach every layer that is not kept", async () => {
  const { input_ids: ids, logits } = await answersOf("model-llama");
  const gap = async (options) =>
    relativeGap(await logitsBy(engine, fixture("model-llama"), options, ids.data), logits.data);
  expect(await gap({ activations: "nvfp4" })).toBeGreaterThan(0.05);
  expect(await gap({ activations: "nvfp4", keep: "layers" })).toBeLessThan(0.001);
});

test("experts may be stacked, with gate and up apart or as halves", async () => {
  const { config, tensors, rope } = randomModel({
    model_type: "qwen3_moe",
    num_local_experts: 3,
    num_experts_per_tok: 2,
    num_hidden_layers: 1,
  });
  const ids = randomIds(9, config.vocab_size);
  const stack = (...kinds) => {
    const parts = [0, 1, 2].flatMap((expert) =>
      kinds.map((kind) => tensors[`model.layers.0.mlp.experts.${expert}.${kind}_proj.weight`]),
    );
    return {
      dtype: "F32",
      shape: [3, 32 * kinds.length, 32],
      data: Float32Array.from(parts.flatMap(({ data }) => [...data])),
    };
  };
  for (const stacks of [
    { "experts.gate_up_proj": stack("gate", "up"), "experts.down_proj": stack("down") },
    Object.fromEntries(["gate", "up", "down"].map((kind) => [`switch_mlp.${kind}_proj.weight`, stack(kind)])),
  ]) {
    const kept = Object.entries(tensors).filter(([name]) => !name.includes("experts"));
    const stacked = Object.entries(stacks).map(([name, tensor]) => [`model.layers.0.mlp.${name}`, tensor]);
    const got = await logitsBy(engine, saved(Object.fromEntries([...kept, ...stacked]), config), EXACTLY, ids);
    expect(largestGap(got, logitsOf(tensors, config, rope, ids))).toBeLessThan(1e-4);
  }
});

test.each(["llama", "gpt_oss"])("a %s that spans memories gives the same bits", async (type) => {
  const sizes = { hidden_size: 512, intermediate_size: 1024, num_hidden_layers: 4, head_dim: 256, sliding_window: 9 };
  const experts = type === "gpt_oss" && { num_local_experts: 2, num_experts_per_tok: 2 };
  const { config, tensors } = randomModel({ model_type: type, ...sizes, ...experts });
  const [source, ids] = [saved(asSaved(tensors), config), randomIds(70, config.vocab_size)];
  using small = await createEngine({ threads: 2, memoryBytes: 2 ** 24 });
  for (const batchTokens of [1, 4])
    expectSame(
      await logitsBy(small, source, { batchTokens }, ids),
      await logitsBy(engine, source, { batchTokens }, ids),
    );
  expect(relativeGap(await logitsBy(small, source, {}, ids), await logitsBy(engine, source, {}, ids))).toBeLessThan(
    1e-3,
  );
});

test.each(["self_attn.k_proj", "self_attn.v_proj", "mlp.gate_proj"])(
  "NaN in %s reaches the logits, and ends a generation",
  async (name) => {
    const source = await edited("model-llama", (tensors) =>
      tensors[`model.layers.0.${name}.weight`].data.fill(0x7fc0, 0, 1),
    );
    using model = await loadModel(engine, source, { kvCache: "fp8-e4m3" });
    expect((await model.logits([1, 2])).every(Number.isNaN)).toBe(true);
    await expect(model.generateTokens([1, 2]).next()).rejects.toThrow("the logits are not finite");
  },
);
