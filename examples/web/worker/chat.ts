// A worker's one model.

import { createEngine } from "narrowfloat";
import {
  type GenerationStats,
  type LoadOptions,
  loadModel,
  type Model,
  type ModelInfo,
  type Prompt,
  type Source,
} from "narrowfloat/llm";
import type { OnProgress } from "../../../dist/bench/plan.js";

const MAX_TOKENS = 1024;

let model: Model;
let interruption = new AbortController();

export async function load(source: Source, options: LoadOptions, onProgress: OnProgress): Promise<ModelInfo> {
  const engine = await createEngine();
  model = await loadModel(engine, source, { ...options, onProgress: (share) => void onProgress("Loading", share) });
  // Its error says why there is no tokenizer.
  model.tokenize("");
  return model.info;
}

/** Resolves when the answer ends or is stopped, and `onText` has taken all of it. */
export async function answer(prompt: Prompt, onText: (text: string, stats: GenerationStats) => unknown): Promise<void> {
  interruption = new AbortController();
  const { signal } = interruption;
  const generation = model.generate(prompt, { maxTokens: MAX_TOKENS, signal });
  try {
    for await (const text of generation) onText(text, { ...generation.stats });
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  await onText("", { ...generation.stats });
}

export function stop(): void {
  interruption.abort();
}
