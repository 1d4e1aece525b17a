// What llama.cpp calls the tensors and settings of a model that transformers describes.

import { ValueType } from "../containers/gguf.ts";
import { CheckpointError, quote } from "../errors.ts";
import type { Json } from "../json.ts";

/** Entries as @huggingface/gguf takes them. */
export type Entries = Record<string, { type: number; value: unknown; subType?: number }>;

export const text = (value: string): Entries[string] => ({ type: ValueType.STRING, value });

/** Where a tensor goes. */
export interface Route {
  /** Two if its rows alternate between them. */
  readonly names: readonly string[];
  /** Its place in a stack of experts. */
  readonly expert?: number | undefined;
  /** If its rows are reordered for RoPE, the size of a head. */
  readonly headSize?: number | undefined;
}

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

const ARCHITECTURES = new Map([
  ["llama", "llama"],
  ["qwen3", "qwen3"],
  ["qwen3_moe", "qwen3moe"],
  ["gpt_oss", "gpt-oss"],
]);
const TOP_NAMES = new Map([
  ["model.embed_tokens.weight", "token_embd.weight"],
  ["model.norm.weight", "output_norm.weight"],
  ["lm_head.weight", "output.weight"],
]);
const LAYER_NAMES = new Map(
  Object.entries({
    input_layernorm: "attn_norm",
    post_attention_layernorm: "ffn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "self_attn.sinks": "attn_sinks",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "mlp.gate": "ffn_gate_inp",
    "mlp.router": "ffn_gate_inp",
  }),
);

function routeOf(name: string, architecture: string, headSize: number): Route | undefined {
  if (name.endsWith(".rotary_emb.inv_freq")) return undefined;
  const top = TOP_NAMES.get(name);
  if (top) return { names: [top] };
  const [, layer, module = "", bias] = /^model\.layers\.(\d+)\.(.+?)(?:\.weight|([._]bias))?$/.exec(name) ?? [];
  const full = (stem: string): string => `blk.${layer}.${stem}.${bias ? "bias" : "weight"}`;
  const [, expert, kind] = /^mlp\.(?:experts|switch_mlp)\.(?:(\d+)\.)?(gate|up|down|gate_up)_proj$/.exec(module) ?? [];
  if (kind && (kind !== "gate_up" || architecture === "gpt-oss"))
    return {
      names: kind.split("_").map((each) => full(`ffn_${each}_exps`)),
      expert: expert === undefined ? undefined : Number(expert),
    };
  const stem = LAYER_NAMES.get(module);
  if (!stem)
    throw new CheckpointError(`tensor ${quote(name)} has no place in a GGUF of the architecture ${architecture}`);
  if (stem === "ffn_norm" && architecture === "gpt-oss") return { names: [full("post_attention_norm")] };
  return { names: [full(stem)], headSize: architecture === "llama" && /^attn_[qk]$/.test(stem) ? headSize : undefined };
}

function unsupported(key: string, value: unknown): CheckpointError {
  if (value === undefined) return new CheckpointError(`config.json has no ${key}, which GGUF needs`);
  return new CheckpointError(`config.json has ${key} ${quote(value)}, which cannot be written to GGUF`);
}

function positive(fields: Json, key: string, otherwise?: number): number {
  const value = fields[key] ?? otherwise;
  if (typeof value !== "number" || !(value > 0 && value < 2 ** 32)) throw unsupported(key, value);
  return value;
}

/** What divides each of RoPE's frequencies under Llama 3's scaling. */
function llama3Divisors(rope: Json, theta: number, headSize: number): Float32Array {
  const [factor, low, high, length] = [
    "factor",
    "low_freq_factor",
    "high_freq_factor",
    "original_max_position_embeddings",
  ].map((key) => positive(rope, key));
  return new Float32Array(headSize / 2).map((_, i) => {
    const turns = (length * theta ** ((-2 * i) / headSize)) / (2 * Math.PI);
    const kept = Math.min(1, Math.max(0, (turns - low) / (high - low)));
    return 1 / (kept + (1 - kept) / factor);
  });
}

/** Settings that llama.cpp has built in. A config may leave them out, or must agree. */
function checkAssumptions(config: Json, rope: Json, architecture: string): void {
  const isGptOss = architecture === "gpt-oss";
  const layerTypes = [config.layer_types]
    .flat()
    .map((_, layer) => (isGptOss && layer % 2 === 0 ? "sliding_attention" : "full_attention"));
  const assumed: [Json, Json][] = [
    [
      config,
      {
        hidden_act: "silu",
        use_sliding_window: false,
        partial_rotary_factor: 1,
        swiglu_limit: 7,
        layer_types: layerTypes,
      },
    ],
    [rope, { partial_rotary_factor: 1, beta_fast: 32, beta_slow: 1, attention_factor: null, mscale: null }],
    [
      { norm_topk_prob: false, ...config },
      architecture === "qwen3moe" ? { norm_topk_prob: true, decoder_sparse_step: 1, mlp_only_layers: [] } : {},
    ],
  ];
  for (const [fields, values] of assumed) {
    for (const [key, value] of Object.entries(values)) {
      if (JSON.stringify(fields[key] ?? value) !== JSON.stringify(value)) throw unsupported(key, fields[key]);
    }
  }
}

export function ggufModelOf(config: Json): GgufModel {
  const architecture = ARCHITECTURES.get(config.model_type);
  if (!architecture)
    throw new CheckpointError(
      `GGUF is written for the model types ${[...ARCHITECTURES.keys()].join(", ")}, not ${quote(config.model_type)}`,
    );
  const rope: Json = { rope_theta: config.rope_theta, ...config.rope_scaling, ...config.rope_parameters };
  checkAssumptions(config, rope, architecture);
  const entries: Entries = { "general.architecture": text(architecture) };
  const set = (key: string, value: number, type = ValueType.UINT32): void => {
    if (type === ValueType.UINT32 && !Number.isInteger(value)) throw unsupported(`what gives ${key}`, value);
    entries[`${architecture}.${key}`] = { type, value };
  };
  const heads = positive(config, "num_attention_heads");
  const headSize = positive(config, "head_dim", positive(config, "hidden_size") / heads);
  if (headSize % 2 !== 0 || headSize > 2 ** 16) throw unsupported("head_dim", headSize);
  set("block_count", positive(config, "num_hidden_layers"));
  set("context_length", positive(config, "max_position_embeddings"));
  set("embedding_length", positive(config, "hidden_size"));
  set("feed_forward_length", positive(config, "intermediate_size"));
  set("vocab_size", positive(config, "vocab_size"));
  set("attention.head_count", heads);
  set("attention.head_count_kv", positive(config, "num_key_value_heads", heads));
  for (const key of ["attention.key_length", "attention.value_length", "rope.dimension_count"]) set(key, headSize);
  set("attention.layer_norm_rms_epsilon", positive(config, "rms_norm_eps"), ValueType.FLOAT32);

  const hasExperts = architecture === "qwen3moe" || architecture === "gpt-oss";
  const experts = hasExperts ? positive(config, "num_local_experts", config.num_experts) : 0;
  if (hasExperts) {
    set("expert_count", experts);
    set("expert_used_count", positive(config, "num_experts_per_tok", config.experts_per_token));
    set("expert_feed_forward_length", positive(config, "moe_intermediate_size", config.intermediate_size));
  }
  if (architecture === "gpt-oss") set("attention.sliding_window", positive(config, "sliding_window"));

  const theta = positive(rope, "rope_theta", architecture === "gpt-oss" ? 150_000 : 10_000);
  const scaling = rope.rope_type ?? rope.type ?? "default";
  set("rope.freq_base", theta, ValueType.FLOAT32);
  if (!["default", "llama3", "yarn", "linear"].includes(scaling)) throw unsupported("rope_type", scaling);
  if (scaling === "yarn" || scaling === "linear") {
    entries[`${architecture}.rope.scaling.type`] = text(scaling);
    set("rope.scaling.factor", positive(rope, "factor"), ValueType.FLOAT32);
  }
  if (scaling === "yarn")
    set("rope.scaling.original_context_length", positive(rope, "original_max_position_embeddings"));
  const derived = new Map(scaling === "llama3" ? [["rope_freqs.weight", llama3Divisors(rope, theta, headSize)]] : []);
  const { hidden_size: hidden, num_hidden_layers: layers, num_key_value_heads: keyHeads } = config;
  const expected = new Map([
    ["token_embd.weight", [config.vocab_size, hidden]],
    ["output_norm.weight", [hidden]],
    [`blk.${layers - 1}.attn_q.weight`, [heads * headSize, hidden]],
    [`blk.${layers - 1}.attn_k.weight`, [(keyHeads ?? heads) * headSize, hidden]],
  ]);
  return { entries, derived, experts, expected, route: (name) => routeOf(name, architecture, headSize) };
}
