// What llama.cpp calls the models and the tensors that transformers describes.

import type { Architecture, ModelType } from "./architecture.ts";

export const GGUF_ARCHITECTURES: Readonly<Record<ModelType, string>> = {
  llama: "llama",
  qwen3: "qwen3",
  qwen3_moe: "qwen3moe",
  gpt_oss: "gpt-oss",
};

/** Llama 3's scaling: what divides each of RoPE's frequencies. */
export const ROPE_DIVISORS = "rope_freqs.weight";

/** Where a tensor goes. */
export interface Route {
  /** Two if its rows alternate between them. */
  readonly names: readonly string[];
  /** Its place in a stack of experts. */
  readonly expert?: number | undefined;
  /** If its rows are reordered for RoPE, the size of a head. */
  readonly headSize?: number | undefined;
}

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

/** For a tensor that transformers names. Undefined if GGUF has no place for it. */
export function routeOf(name: string, { type, headSize }: Architecture): Route | undefined {
  const architecture = GGUF_ARCHITECTURES[type];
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
  if (!stem) return undefined;
  if (stem === "ffn_norm" && architecture === "gpt-oss") return { names: [full("post_attention_norm")] };
  return { names: [full(stem)], headSize: architecture === "llama" && /^attn_[qk]$/.test(stem) ? headSize : undefined };
}
