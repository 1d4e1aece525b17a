// The settings and tensors of a GGUF, for a model that transformers describes.

import { ValueType } from "../containers/gguf.ts";
import { CheckpointError, quote } from "../errors.ts";
import type { Json } from "../json.ts";
import { type Architecture, architectureOf, isDerived } from "../models/architecture.ts";
import { GGUF_ARCHITECTURES, ROPE_DIVISORS, type Route, routeOf } from "../models/gguf-names.ts";
import { divisorsOf, type Rope } from "../models/rope.ts";
import { Settings } from "../models/settings.ts";

/** Entries as @huggingface/gguf takes them. */
export type Entries = Record<string, { type: number; value: unknown; subType?: number }>;

export const text = (value: string): Entries[string] => ({ type: ValueType.STRING, value });
const count = (value: number): Entries[string] => ({ type: ValueType.UINT32, value });
const real = (value: number): Entries[string] => ({ type: ValueType.FLOAT32, value });

export interface GgufModel {
  readonly entries: Entries;
  /** Tensors that come from the config. */
  readonly derived: ReadonlyMap<string, Float32Array>;
  readonly experts: number;
  /** Tensors that must be there, and their shapes. */
  readonly expected: ReadonlyMap<string, readonly number[]>;
  /** Undefined for a tensor that llama.cpp has no use for. */
  route(name: string): Route | undefined;
}

/** Settings that llama.cpp has built in. */
function checkAssumptions(model: Architecture): void {
  const { type, rope, layers, windowOf, experts, gateLimit } = model;
  const isGptOss = type === "gpt_oss";
  const slides = (layer: number): boolean => windowOf(layer) < Infinity;
  const isUsual: Record<string, boolean> = {
    swiglu_limit: !isGptOss || gateLimit === 7,
    layer_types: Array.from({ length: layers }).every((_, layer) => slides(layer) === (isGptOss && layer % 2 === 0)),
    norm_topk_prob: experts?.normalizes ?? true,
    "beta_fast or beta_slow": rope.scaling !== "yarn" || (rope.fastTurns === 32 && rope.slowTurns === 1),
    attention_factor: rope.scaling !== "yarn" || rope.magnitude === undefined,
  };
  const key = Object.keys(isUsual).find((each) => !isUsual[each]);
  if (key) throw new CheckpointError(`the ${key} in config.json cannot be written to GGUF`);
}

function ropeEntries(rope: Rope): Entries {
  const entries: Entries = { "rope.freq_base": real(rope.theta) };
  if (rope.scaling === "yarn" || rope.scaling === "linear") {
    entries["rope.scaling.type"] = text(rope.scaling);
    entries["rope.scaling.factor"] = real(rope.factor);
  }
  if (rope.scaling === "yarn") entries["rope.scaling.original_context_length"] = count(rope.trainedLength);
  return entries;
}

export function ggufModelOf(config: Json): GgufModel {
  const model = architectureOf(new Settings("config.json", config));
  checkAssumptions(model);
  const { type, layers, hidden, heads, keyHeads, headSize, experts, rope } = model;
  const own: Entries = {
    block_count: count(layers),
    context_length: count(model.context),
    embedding_length: count(hidden),
    feed_forward_length: count(model.width),
    vocab_size: count(model.vocabulary),
    "attention.head_count": count(heads),
    "attention.head_count_kv": count(keyHeads),
    "attention.key_length": count(headSize),
    "attention.value_length": count(headSize),
    "rope.dimension_count": count(headSize),
    "attention.layer_norm_rms_epsilon": real(model.epsilon),
    ...(experts && {
      expert_count: count(experts.count),
      expert_used_count: count(experts.chosen),
      expert_feed_forward_length: count(experts.width),
    }),
    ...(type === "gpt_oss" && { "attention.sliding_window": count(model.windowOf(0)) }),
    ...ropeEntries(rope),
  };
  const architecture = GGUF_ARCHITECTURES[type];
  const prefixed = Object.entries(own).map(([key, entry]) => [`${architecture}.${key}`, entry]);
  return {
    entries: { "general.architecture": text(architecture), ...Object.fromEntries(prefixed) },
    derived: new Map(rope.scaling === "llama3" ? [[ROPE_DIVISORS, Float32Array.from(divisorsOf(rope, headSize))]] : []),
    experts: experts?.count ?? 0,
    expected: new Map([
      ["token_embd.weight", [model.vocabulary, hidden]],
      ["output_norm.weight", [hidden]],
      [`blk.${layers - 1}.attn_q.weight`, [heads * headSize, hidden]],
      [`blk.${layers - 1}.attn_k.weight`, [keyHeads * headSize, hidden]],
    ]),
    route(name) {
      const route = routeOf(name, model);
      if (route || isDerived(name)) return route;
      throw new CheckpointError(`tensor ${quote(name)} has no place in a GGUF of the architecture ${architecture}`);
    },
  };
}
