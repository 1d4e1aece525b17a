// Which tensors a model has, and of what shapes.

import type { Architecture } from "../checkpoint/models/architecture.ts";
import type { Tensor } from "../index.ts";
import type { Linear } from "./operations.ts";
import type { Floats } from "./workspace.ts";

export interface Mlp<L = Linear> {
  /** Two, or one that has both. */
  readonly gateAndUp: readonly L[];
  readonly down: L;
}

export interface Layer<L = Linear, V = Floats> {
  readonly attentionNorm: V;
  /** Q, K and V, or one that has all three. */
  readonly projections: readonly L[];
  readonly queryNorm: V | undefined;
  readonly keyNorm: V | undefined;
  readonly sinks: V | undefined;
  readonly output: L;
  readonly mlpNorm: V;
  readonly router: L | undefined;
  /** The experts, or else the only one. */
  readonly mlps: readonly Mlp<L>[];
}

interface Weights<L, V, T> {
  readonly embedding: T;
  readonly layers: readonly Layer<L, V>[];
  readonly norm: V;
  readonly head: L;
}

export interface Network extends Weights<Linear, Floats, Tensor> {
  readonly architecture: Architecture;
  /** RoPE's, in radians for each position. */
  readonly frequencies: readonly number[];
  readonly magnitude: number;
  readonly pairsNeighbours: boolean;
}

export interface LinearRequest {
  readonly weight: string;
  /** If it has one. */
  readonly bias: string | undefined;
  /** Three sizes for a stack. */
  readonly shape: readonly number[];
  /** Its place in a stack. */
  readonly expert?: number | undefined;
}

/** Gives out tensors by the names that transformers has for them. */
export interface Supplier<L, V, T> {
  has(name: string): boolean;
  table(name: string, shape: readonly number[]): T;
  vector(name: string, length: number): V;
  linear(request: LinearRequest): L;
}

/** This runs twice: to check a checkpoint before anything is read, and to put together what was loaded. */
export function assemble<L, V, T>(model: Architecture, supplier: Supplier<L, V, T>): Weights<L, V, T> {
  const { type, hidden, heads, keyHeads, headSize, vocabulary, experts, hasAttentionBias, hasMlpBias } = model;

  function linear(module: string, shape: number[], needsBias: boolean, expert?: number): L {
    const [weight, bias] = supplier.has(module) ? [module, `${module}_bias`] : [`${module}.weight`, `${module}.bias`];
    return supplier.linear({ weight, bias: needsBias || supplier.has(bias) ? bias : undefined, shape, expert });
  }

  function mlp(module: string, width: number, expert?: number): Mlp<L> {
    const stack = experts && expert !== undefined ? [experts.count] : [];
    const part = (name: string, ...shape: number[]): L =>
      linear(`${module}.${name}_proj`, [...stack, ...shape], hasMlpBias, expert);
    const isFused = supplier.has(`${module}.gate_up_proj`);
    return {
      gateAndUp: isFused
        ? [part("gate_up", 2 * width, hidden)]
        : [part("gate", width, hidden), part("up", width, hidden)],
      down: part("down", hidden, width),
    };
  }

  function mlps(module: string): Mlp<L>[] {
    if (!experts) return [mlp(module, model.width)];
    const areApart = supplier.has(`${module}.experts.0.down_proj.weight`);
    const stack = supplier.has(`${module}.switch_mlp.down_proj.weight`) ? "switch_mlp" : "experts";
    return Array.from({ length: experts.count }, (_, expert) =>
      areApart ? mlp(`${module}.experts.${expert}`, experts.width) : mlp(`${module}.${stack}`, experts.width, expert),
    );
  }

  function layer(module: string): Layer<L, V> {
    const attention = (name: string, ...shape: number[]): L =>
      linear(`${module}.self_attn.${name}_proj`, shape, hasAttentionBias);
    const headNorm = (name: string): V | undefined =>
      type.startsWith("qwen3") ? supplier.vector(`${module}.self_attn.${name}_norm.weight`, headSize) : undefined;
    const [queryRows, keyRows] = [heads * headSize, keyHeads * headSize];
    const isGptOss = type === "gpt_oss";
    return {
      attentionNorm: supplier.vector(`${module}.input_layernorm.weight`, hidden),
      projections: supplier.has(`${module}.self_attn.qkv_proj.weight`)
        ? [attention("qkv", queryRows + 2 * keyRows, hidden)]
        : [attention("q", queryRows, hidden), attention("k", keyRows, hidden), attention("v", keyRows, hidden)],
      queryNorm: headNorm("q"),
      keyNorm: headNorm("k"),
      sinks: isGptOss ? supplier.vector(`${module}.self_attn.sinks`, heads) : undefined,
      output: attention("o", hidden, queryRows),
      mlpNorm: supplier.vector(`${module}.post_attention_layernorm.weight`, hidden),
      router: experts && linear(`${module}.mlp.${isGptOss ? "router" : "gate"}`, [experts.count, hidden], isGptOss),
      mlps: mlps(`${module}.mlp`),
    };
  }

  const isTied = model.isTied && !supplier.has("lm_head.weight");
  return {
    embedding: supplier.table("model.embed_tokens.weight", [vocabulary, hidden]),
    layers: Array.from({ length: model.layers }, (_, index) => layer(`model.layers.${index}`)),
    norm: supplier.vector("model.norm.weight", hidden),
    head: linear(isTied ? "model.embed_tokens" : "lm_head", [vocabulary, hidden], false),
  };
}
