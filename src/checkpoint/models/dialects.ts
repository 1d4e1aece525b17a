// The three ways in which checkpoints describe a model, each put in the words of transformers.

import type { Checkpoint } from "../checkpoint.ts";
import { CheckpointError } from "../errors.ts";
import { type Architecture, architectureOf, MODEL_TYPES, type ModelType } from "./architecture.ts";
import { GGUF_ARCHITECTURES, routeOf } from "./gguf-names.ts";
import { Settings } from "./settings.ts";

export interface Dialect {
  readonly architecture: Architecture;
  /** Whether the rows of Q and K are ordered so that RoPE pairs neighbours. */
  readonly pairsNeighbours: boolean;
  /** The checkpoint's name for a tensor, if it could have one. Q, K and V together are "self_attn.qkv_proj". */
  nameOf(name: string): string | undefined;
}

/** After the architecture's name. */
const GGUF_KEYS = {
  num_hidden_layers: "block_count",
  max_position_embeddings: "context_length",
  hidden_size: "embedding_length",
  intermediate_size: "feed_forward_length",
  num_attention_heads: "attention.head_count",
  num_key_value_heads: "attention.head_count_kv",
  head_dim: "attention.key_length",
  rms_norm_eps: "attention.layer_norm_rms_epsilon",
  sliding_window: "attention.sliding_window",
  num_experts: "expert_count",
  experts_per_token: "expert_used_count",
  moe_intermediate_size: "expert_feed_forward_length",
  rope_theta: "rope.freq_base",
  rope_type: "rope.scaling.type",
  factor: "rope.scaling.factor",
  original_max_position_embeddings: "rope.scaling.original_context_length",
  beta_fast: "rope.scaling.yarn_beta_fast",
  beta_slow: "rope.scaling.yarn_beta_slow",
};

function ggufDialect({ metadata, tensors, contents }: Checkpoint): Dialect {
  const file = contents.files[0].name;
  const given = Object.fromEntries(metadata);
  const names = MODEL_TYPES.map((type) => GGUF_ARCHITECTURES[type]);
  const prefix = new Settings(file, given).choice("general.architecture", names);
  const type: ModelType = MODEL_TYPES[names.indexOf(prefix)];
  const own = (key: string): string => `${prefix}.${key}`;
  const keys = Object.fromEntries(Object.entries(GGUF_KEYS).map(([theirs, key]) => [theirs, own(key)]));
  const fields = {
    [keys.intermediate_size]: given[keys.moe_intermediate_size],
    ...given,
    ...(given[keys.rope_type] === "none" && { [keys.rope_type]: "default" }),
    model_type: type,
    vocab_size: tensors.get("token_embd.weight")?.shape[0],
    tie_word_embeddings: true,
    norm_topk_prob: true,
    // GGUF has no word for this. gpt-oss was trained so.
    truncate: type !== "gpt_oss",
  };
  const settings = new Settings(file, fields, keys);
  const architecture = architectureOf(settings);
  settings.assume({
    [own("attention.value_length")]: architecture.headSize,
    [own("rope.dimension_count")]: architecture.headSize,
    [own("rope.scale_linear")]: 1,
    [own("rope.scaling.attn_factor")]: 1,
    [own("rope.scaling.yarn_attn_factor")]: null,
    ...(!architecture.experts && { num_experts: 0 }),
  });
  // Its experts are always stacks, with gate and up apart.
  const hasName = (name: string): boolean => !/\.experts\.\d|_proj$/.test(name);
  return {
    architecture,
    pairsNeighbours: type === "llama",
    nameOf: (name) => (hasName(name) ? routeOf(name, architecture)?.names[0] : undefined),
  };
}

const OPENAI_NAMES = Object.entries({
  "model.embed_tokens": "embedding",
  lm_head: "unembedding",
  "model.norm.weight": "norm.scale",
  "model.layers": "block",
  "post_attention_layernorm.weight": "mlp.norm.scale",
  "input_layernorm.weight": "attn.norm.scale",
  self_attn: "attn",
  qkv_proj: "qkv",
  o_proj: "out",
  router: "gate",
  "experts.gate_up_proj_bias": "mlp1_bias",
  "experts.gate_up_proj": "mlp1_weight",
  "experts.down_proj_bias": "mlp2_bias",
  "experts.down_proj": "mlp2_weight",
});
const OPENAI_KEYS = {
  factor: "rope_scaling_factor",
  original_max_position_embeddings: "initial_context_length",
  beta_fast: "rope_ntk_beta",
  beta_slow: "rope_ntk_alpha",
};

/** gpt-oss as OpenAI's own code reads it. */
function openAiDialect({ config }: Checkpoint, file: string): Dialect {
  const fields = {
    ...config,
    model_type: "gpt_oss",
    rms_norm_eps: 1e-5,
    rope_type: "yarn",
    truncate: false,
    max_position_embeddings: Math.floor(config.initial_context_length * config.rope_scaling_factor),
  };
  return {
    architecture: architectureOf(new Settings(file, fields, OPENAI_KEYS)),
    pairsNeighbours: false,
    nameOf: (name) => OPENAI_NAMES.reduce((renamed, [theirs, own]) => renamed.replace(theirs, own), name),
  };
}

export function dialectOf(checkpoint: Checkpoint): Dialect {
  const { contents, config, folder } = checkpoint;
  if (contents.gguf) return ggufDialect(checkpoint);
  if (Object.keys(config).length === 0)
    throw new CheckpointError(`${folder.name} has no config.json, which says what model the tensors make up`);
  const file = `${folder.name}: config.json`;
  if (config.model_type === undefined && "rope_ntk_beta" in config) return openAiDialect(checkpoint, file);
  return { architecture: architectureOf(new Settings(file, config)), pairsNeighbours: false, nameOf: (name) => name };
}
