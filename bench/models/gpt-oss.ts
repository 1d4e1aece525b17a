// A checkpoint with the shapes of gpt-oss-20b and random weights: memory, and how fast decoding reads them.

import { statSync } from "node:fs";
import { measureLimits } from "../../dist/bench/limits.js";
import { randomPrompt, secondsToFirstToken, tokensPerSecond } from "../../dist/bench/models.js";
import { median } from "../../dist/bench/statistics.js";
import { openCheckpoint } from "../../dist/checkpoint/index.js";
import { createEngine } from "../../dist/index.js";
import { loadModel } from "../../dist/llm/index.js";

export const GPT_OSS_20B = {
  model_type: "gpt_oss",
  num_hidden_layers: 24,
  hidden_size: 2880,
  intermediate_size: 2880,
  num_local_experts: 32,
  num_experts_per_tok: 4,
  num_attention_heads: 64,
  num_key_value_heads: 8,
  head_dim: 64,
  vocab_size: 201_088,
  sliding_window: 128,
  max_position_embeddings: 131_072,
  rms_norm_eps: 1e-5,
};
const PROMPT_TOKENS = 128;
const TOKENS = 8;

export interface LargeResult {
  readonly activations: string;
  readonly fileBytes: number;
  readonly loadSeconds: number;
  readonly peakBytes: number;
  readonly promptRate: number;
  readonly tokensPerSecond: number;
  readonly bytesPerToken: number;
  /** In GB/s. */
  readonly bandwidth: number;
}

/** All but the embedding, and the experts that are not chosen. */
async function bytesPerTokenOf(folder: string): Promise<number> {
  const checkpoint = await openCheckpoint(folder);
  await checkpoint.close();
  const chosen = GPT_OSS_20B.num_experts_per_tok / GPT_OSS_20B.num_local_experts;
  const shareOf = (name: string): number =>
    name.includes("embed_tokens") ? 0 : name.includes(".experts.") ? chosen : 1;
  return [...checkpoint.tensors].reduce((sum, [name, { byteLength }]) => sum + shareOf(name) * byteLength, 0);
}

export default async function measure(request: {
  threads: number;
  rounds: number;
  folder: string;
  activations: "auto" | "int8";
}): Promise<LargeResult> {
  const { threads, rounds, folder, activations } = request;
  const engine = await createEngine({ threads });
  const began = performance.now();
  const model = await loadModel(engine, folder, { activations });
  const loadSeconds = (performance.now() - began) / 1000;
  const prompt = randomPrompt(model, PROMPT_TOKENS, 1);
  const promptRate = PROMPT_TOKENS / (await secondsToFirstToken(model, prompt));
  const [rates, bandwidths]: number[][] = [[], []];
  for (let round = 0; round < rounds; round++) {
    rates.push(await tokensPerSecond(model, [prompt], TOKENS));
    bandwidths.push(measureLimits(engine, 1).read);
  }
  return {
    activations,
    fileBytes: statSync(`${folder}/model.safetensors`).size,
    loadSeconds,
    peakBytes: 1024 * process.resourceUsage().maxRSS,
    promptRate,
    tokensPerSecond: median(rates),
    bytesPerToken: await bytesPerTokenOf(folder),
    bandwidth: median(bandwidths),
  };
}
