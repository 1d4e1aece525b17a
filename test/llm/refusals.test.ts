import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { loadModel } from "../../src/llm/index.ts";
import { edited, engine, fixture, newPath, saved } from "../checkpoint/support.ts";
import { chattyLlama, collect, randomModel } from "./support.ts";

const UP = "model.layers.1.mlp.up_proj.weight";
const withConfig = (fields, name = "model-llama") => edited(name, (_, config) => Object.assign(config, fields));

async function expectRefusal(source, options, message) {
  await expect(loadModel(engine, source, options)).rejects.toThrow(message);
  expect(engine.info.bytesInUse).toBe(0);
}

test.each([
  [{ model_type: "gemma3" }, 'model_type "gemma3". What is supported is "llama" or "qwen3"'],
  [{ hidden_act: "gelu" }, 'hidden_act "gelu"'],
  [{ rope_parameters: { rope_type: "longrope" } }, 'rope_type "longrope"'],
  [{ rope_parameters: null, rope_scaling: { type: "dynamic", factor: 2 } }, 'type "dynamic"'],
  [{ rope_parameters: { rope_type: "yarn", factor: 2, mscale: 0.7 } }, "mscale 0.7"],
  [{ rope_parameters: { rope_type: "linear" } }, "has no factor"],
  [{ rope_scaling: { type: "linear", factor: 4 } }, "either that or rope_parameters"],
  [{ partial_rotary_factor: 0.5 }, "partial_rotary_factor 0.5"],
  [{ use_sliding_window: true }, "use_sliding_window true"],
  [{ layer_types: ["full_attention", "linear_attention"] }, "layer_types"],
  [{ num_key_value_heads: 3 }, "num_key_value_heads 3"],
  [{ num_hidden_layers: 1e9 }, "num_hidden_layers 1000000000"],
  [{ hidden_size: "64" }, 'hidden_size "64"'],
  [{ head_dim: 12 }, "the head size is 12"],
  [{ attention_bias: true }, 'has no tensor "model.layers.0.self_attn.q_proj.bias"'],
  [{ intermediate_size: 64 }, "has the shape [128, 64], and the settings call for [64, 64]"],
  [{ num_hidden_layers: 1 }, "has no place in a llama model"],
  [{ mlp_only_layers: [0] }, "mlp_only_layers [0]", "ct-nvfp4-moe"],
  [{ num_experts_per_tok: 5 }, "num_experts_per_tok 5", "ct-nvfp4-moe"],
])("a config with %j is refused", async (fields, message, name = "model-llama") => {
  await expectRefusal(await withConfig(fields, name), {}, message);
});

test.each([
  ["gpt-oss", "command", 'general.architecture "command"'],
  ["block_count", "block_xxxxx", "has no gpt-oss.block_count"],
  ["attn_sinks", "attn_sunks", 'has no tensor "blk.0.attn_sinks.weight"'],
])("a GGUF with %s spelt %s is refused", async (from, to, message) => {
  const path = newPath("model.gguf");
  writeFileSync(path, readFileSync(fixture("gguf-gpt-oss/model.gguf"), "latin1").replace(from, to), "latin1");
  await expectRefusal(path, {}, message);
});

test("a checkpoint that is no whole model is refused", async () => {
  await expectRefusal(saved(randomModel().tensors), {}, "has no config.json");
  await expectRefusal(
    await edited("model-llama", (tensors) => delete tensors["lm_head.weight"]),
    {},
    'has no tensor "lm_head.weight"',
  );
  const broken = await edited("model-llama", (tensors) => tensors[UP].data.fill(0x7f80, 0, 1));
  await expectRefusal(broken, { format: "nvfp4" }, `tensor "${UP}" has Infinity in row 0`);
});

test.each([
  [{ format: "fp4" }, "format must be one of"],
  [{ scale: "search" }, "scale must be left out unless there is a format"],
  [{ format: "mxfp4", keep: "layers.7" }, 'keep "layers.7" matches no tensor'],
  [{ kvCache: "mxfp4" }, "kvCache must be one of"],
  [{ activations: "int4" }, "activations must be one of"],
  [{ batchTokens: 0 }, "batchTokens must be an integer"],
  [{ dtype: "q4" }, 'options has no "dtype"'],
])("loading with %j is refused", (options, message) => expectRefusal(fixture("model-llama"), options, message));

test.each([0, 0.5, 1])("loading can be aborted at %d", async (share) => {
  const controller = new AbortController();
  const onProgress = (done) => done >= share && controller.abort(new Error("enough"));
  await expectRefusal(fixture("model-llama"), { format: "mxfp4", signal: controller.signal, onProgress }, "enough");
});

test.each([
  ["", {}, "the prompt must be at least one token"],
  [[], {}, "the prompt must be at least one token"],
  [7, {}, "prompt must be a string, messages"],
  [[128], {}, "the prompt[0] must be an integer from 0 to 127, got 128"],
  [[{ role: "user" }], {}, "messages[0].content must be a string"],
  ["a", { temperature: -1 }, "temperature must be a number from 0"],
  ["a", { topP: Number.NaN }, "topP must be a number from 0 to 1, got NaN"],
  ["a", { maxTokens: 1.5 }, "maxTokens must be an integer"],
  ["a", { seed: -1 }, "seed must be an integer"],
  ["a", { stop: "" }, "a text in stop must be at least one character"],
  ["a", { max_tokens: 3 }, 'options has no "max_tokens"'],
])("generate(%j, %j) is refused", async (prompt, options, message) => {
  using model = await loadModel(engine, chattyLlama());
  await expect(collect(model.generate(prompt, options))).rejects.toThrow(message);
});

test.each([
  [() => fixture("model-llama"), "has no tokenizer.json"],
  [() => fixture("gguf-llama-mxfp4/model.gguf"), "has no vocabulary"],
  [() => chattyLlama({ "tokenizer.json": { model: {} } }), "has a tokenizer that cannot be used"],
  [() => chattyLlama({ "tokenizer_config.json": {} }), "has no chat template"],
])("without the means for text, a model still runs on ids (%#)", async (source, message) => {
  using model = await loadModel(engine, source());
  await expect(collect(model.generate([{ role: "user", content: "a" }]))).rejects.toThrow(message);
  expect(await collect(model.generateTokens([1], { maxTokens: 2, ignoreEos: true }))).toHaveLength(2);
});
