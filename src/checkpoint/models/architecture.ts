// A language model's shape and settings, from its config. What would change the results and is not here is refused.

import { type Rope, ropeOf } from "./rope.ts";
import type { Settings } from "./settings.ts";

export const MODEL_TYPES = ["llama", "qwen3", "qwen3_moe", "gpt_oss"] as const;
export type ModelType = (typeof MODEL_TYPES)[number];

export interface Experts {
  readonly count: number;
  /** For each token. */
  readonly chosen: number;
  readonly width: number;
  /** Whether their weights are a softmax over the chosen alone. */
  readonly normalizes: boolean;
}

export interface Architecture {
  readonly type: ModelType;
  readonly layers: number;
  readonly hidden: number;
  /** Of a dense MLP. */
  readonly width: number;
  readonly heads: number;
  readonly keyHeads: number;
  readonly headSize: number;
  readonly vocabulary: number;
  /** The most tokens in a sequence. */
  readonly context: number;
  readonly epsilon: number;
  readonly rope: Rope;
  /** The most positions that a layer's queries see, or `Infinity`. */
  readonly windowOf: (layer: number) => number;
  readonly experts: Experts | undefined;
  /** Where gpt-oss clamps its gates. Other models have SiLU. */
  readonly gateLimit: number | undefined;
  /** Whether the embedding may stand in for the output head. */
  readonly isTied: boolean;
  readonly hasAttentionBias: boolean;
  readonly hasMlpBias: boolean;
}

const MOST_LAYERS = 2 ** 12;
const MOST_EXPERTS = 2 ** 14;
const MOST_HEAD_SIZE = 2 ** 16;

/** What transformers gives a gpt-oss whose config says nothing of scaling. */
const GPT_OSS_ROPE = { rope_type: "yarn", factor: 32, original_max_position_embeddings: 4096, truncate: false };

/** Whether a tensor in a checkpoint only repeats what its config says. */
export function isDerived(name: string): boolean {
  return name.endsWith(".rotary_emb.inv_freq");
}

function windowsOf(config: Settings, layers: number, isGptOss: boolean): Architecture["windowOf"] {
  const kinds = ["full_attention", ...(isGptOss ? ["sliding_attention"] : [])];
  const given = config.get("layer_types");
  const isValid = Array.isArray(given) && given.length >= layers && given.every((kind) => kinds.includes(kind));
  if (given !== undefined && !isValid) throw config.refusal("layer_types", `${kinds.join(" or ")} for each layer`);
  if (!isGptOss) return () => Infinity;
  const window = config.count("sliding_window");
  return (layer) => ((isValid ? given[layer] === "sliding_attention" : layer % 2 === 0) ? window : Infinity);
}

function expertsOf(config: Settings, width: number, isGptOss: boolean): Experts {
  config.assume({ decoder_sparse_step: 1, mlp_only_layers: [] });
  const either = (key: string, other: string): string => (config.get(other) === undefined ? key : other);
  const count = config.count(either("num_experts", "num_local_experts"), undefined, MOST_EXPERTS);
  return {
    count,
    chosen: config.count(either("experts_per_token", "num_experts_per_tok"), undefined, count),
    width: config.count("moe_intermediate_size", width),
    normalizes: isGptOss || config.flag("norm_topk_prob"),
  };
}

export function architectureOf(config: Settings): Architecture {
  const type = config.choice("model_type", MODEL_TYPES);
  const isGptOss = type === "gpt_oss";
  config.assume({ hidden_act: "silu", use_sliding_window: false, rope_interleaved: false, swiglu_alpha: 1.702 });
  const layers = config.count("num_hidden_layers", undefined, MOST_LAYERS);
  const [hidden, width, heads] = ["hidden_size", "intermediate_size", "num_attention_heads"].map((key) =>
    config.count(key),
  );
  const keyHeads = config.count("num_key_value_heads", heads);
  if (heads % keyHeads !== 0) throw config.refusal("num_key_value_heads", `a divisor of the ${heads} heads`);
  const headSize = config.count("head_dim", hidden / heads, MOST_HEAD_SIZE);
  if (headSize % 2 !== 0) throw config.refusal("head_dim", "an even number");
  const ropeKeys = ["rope_scaling", "rope_parameters"];
  // transformers would take the first and drop the second, its theta included.
  const [older, newer] = ropeKeys.map((key) => JSON.stringify(config.get(key)));
  if (older && newer && older !== newer) throw config.refusal("rope_scaling", "either that or rope_parameters");
  const takesDefaultRope = isGptOss && [...ropeKeys, "rope_type"].every((key) => config.get(key) === undefined);
  return {
    type,
    layers,
    hidden,
    width,
    heads,
    keyHeads,
    headSize,
    vocabulary: config.count("vocab_size"),
    context: config.count("max_position_embeddings"),
    epsilon: config.positive("rms_norm_eps"),
    rope: ropeOf(config.flatten(ropeKeys, takesDefaultRope ? GPT_OSS_ROPE : {}), isGptOss ? 150_000 : 10_000),
    windowOf: windowsOf(config, layers, isGptOss),
    experts: isGptOss || type === "qwen3_moe" ? expertsOf(config, width, isGptOss) : undefined,
    gateLimit: isGptOss ? config.positive("swiglu_limit", 7) : undefined,
    isTied: config.flag("tie_word_embeddings"),
    hasAttentionBias: config.flag("attention_bias", isGptOss),
    hasMlpBias: isGptOss || config.flag("mlp_bias"),
  };
}
