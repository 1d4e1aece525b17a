import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { architectureOf } from "../../src/checkpoint/models/architecture.ts";
import { Settings } from "../../src/checkpoint/models/settings.ts";
import { gaussian, seededUniform } from "../../src/core/random.ts";
import { RelativeError } from "../../src/formats/relative-error.ts";
import { assemble } from "../../src/llm/weights.ts";
import { copyOf } from "../checkpoint/support.ts";
import { transposed } from "../reference/products.ts";

export const EXACTLY = { activations: "f32", kvCache: "f32" };

export const largestGap = (got, want) =>
  got.length === want.length ? want.reduce((gap, value, i) => Math.max(gap, Math.abs(got[i] - value)), 0) : Infinity;
export const relativeGap = (got, want) => new RelativeError().add(got, Float32Array.from(want)).value;

export async function collect(generator) {
  const pieces = [];
  for await (const piece of generator) pieces.push(piece);
  return pieces;
}

export function randomIds(length, vocabulary, seed = 1) {
  const uniform = seededUniform(seed);
  return Array.from({ length }, () => Math.floor(uniform() * vocabulary));
}

/** Counts the steps that a model takes from now on. */
export function countSteps(model) {
  const counter = { steps: 0 };
  model.scheduler.observe = (steps) => {
    counter.steps++;
    return steps;
  };
  return counter;
}

/** Binary32 tensors whose layers keep activations near 1. gpt-oss's experts are as we read them, [E, N, K]. */
export function randomModel(settings) {
  const config = {
    model_type: "llama",
    num_hidden_layers: 2,
    hidden_size: 32,
    intermediate_size: 32,
    num_attention_heads: 2,
    num_key_value_heads: 1,
    head_dim: 16,
    vocab_size: 24,
    max_position_embeddings: 4096,
    rms_norm_eps: 1e-5,
    rope_parameters: { rope_theta: 1000 },
    ...settings,
  };
  const tensors = {};
  const add = (name, shape, deviation, mean = 0) => {
    const data = gaussian(
      shape.reduce((a, b) => a * b),
      Object.keys(tensors).length,
      deviation,
    );
    tensors[name] ??= { dtype: "F32", shape, data: data.map((value) => value + mean) };
  };
  assemble(architectureOf(new Settings("the config", config)), {
    has: (name) =>
      (config.model_type === "gpt_oss" ? /experts\.\w+_proj$/ : /experts\.0\.down_proj\.weight/).test(name),
    table: (name, shape) => add(name, shape, 1),
    vector: (name, length) => add(name, [length], 0.3, 1),
    linear({ weight, bias, shape }) {
      add(weight, shape, shape.at(-1) ** -0.5);
      if (bias) add(bias, shape.slice(0, -1), 0.3);
    },
  });
  const frequencies = Array.from({ length: config.head_dim / 2 }, (_, i) => 1000 ** ((-2 * i) / config.head_dim));
  return { config, tensors, rope: { frequencies, magnitude: 1 } };
}

/** The tensors as transformers saves them, with unquantized stacks of gpt-oss's experts as [E, K, N]. */
export function asSaved(tensors) {
  const turned = ({ shape: [count, n, k], data }) => ({
    dtype: "F32",
    shape: [count, k, n],
    data: transposed(data, n, count),
  });
  return Object.fromEntries(
    Object.entries(tensors).map(([name, each]) => [name, each.shape.length === 3 ? turned(each) : each]),
  );
}

const LETTERS = [..."abcdefghijklmnopqrstuvwxyz"];
/** Byte-level spellings: a space, a line break, escape, and the bytes of é and €. */
const PIECES = [...LETTERS, ..."<|>_.ĠĊě", ..."Ã©âĤ¬", "th", "Ġth", "Ġthe"];
export const SPECIALS = { "<|start|>": 126, "<|end|>": 127 };
const TEMPLATE = `{% for message in messages %}{% if message.role == 'nobody' %}{{ raise_exception('no such role') }}{% endif %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}`;

/** model-llama with a tokenizer. Tokens that it has no use for are numbers. */
export function chattyLlama(files = {}) {
  const folder = copyOf("model-llama");
  const tokens = Array.from({ length: 126 }, (_, id) => PIECES[id] ?? `[${id}]`);
  const tokenizer = {
    model: {
      type: "BPE",
      vocab: Object.fromEntries(tokens.map((token, id) => [token, id])),
      merges: ["t h", "Ġ th", "Ġth e"],
    },
    added_tokens: Object.entries(SPECIALS).map(([content, id]) => ({ id, content, special: true, normalized: false })),
    normalizer: null,
    pre_tokenizer: { type: "ByteLevel", add_prefix_space: false },
    post_processor: null,
    decoder: { type: "ByteLevel" },
  };
  const all = {
    "tokenizer.json": tokenizer,
    "tokenizer_config.json": { chat_template: TEMPLATE, eos_token: "<|end|>" },
    "generation_config.json": { eos_token_id: 127 },
    ...files,
  };
  for (const [name, content] of Object.entries(all))
    writeFileSync(join(folder, name), `\ufeff${JSON.stringify(content, null, 1).replaceAll("\n", "\r\n")}`);
  return folder;
}
