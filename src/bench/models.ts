// Timing a language model. Prompts are random tokens, and answers go on past any stop token.

import { seededUniform } from "../core/random.ts";
import type { Model } from "../llm/index.ts";
import type { Steps } from "../runtime/steps.ts";
import type { KernelName } from "../runtime/tiles.ts";

const MATMUL_KERNELS: readonly KernelName[] = ["prepare", "multiply", "measureColumns", "copyBlocks"];

export function randomPrompt({ info }: Model, length: number, seed: number): number[] {
  const uniform = seededUniform(seed);
  return Array.from({ length }, () => Math.floor(uniform() * info.vocabulary));
}

export async function greedyTokens(model: Model, prompt: readonly number[], count: number): Promise<number[]> {
  const tokens: number[] = [];
  for await (const token of model.generateTokens(prompt, { maxTokens: count, temperature: 0, ignoreEos: true }))
    tokens.push(token);
  return tokens;
}

export async function secondsFor(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** With nothing in the cache. */
export function secondsToFirstToken(model: Model, prompt: readonly number[]): Promise<number> {
  model.clearCache();
  return secondsFor(() => greedyTokens(model, prompt, 1));
}

/** Of up to four streams together. Their prompts are put in the cache first. */
export async function tokensPerSecond(model: Model, prompts: readonly number[][], tokens: number): Promise<number> {
  const generate = (count: number): Promise<unknown> =>
    Promise.all(prompts.map((each) => greedyTokens(model, each, count)));
  await generate(1);
  return (prompts.length * tokens) / (await secondsFor(() => generate(tokens)));
}

/** The share of decoding that passes in the kernels of products. All else counts against it, JavaScript included. */
export async function matmulShare(model: Model, prompt: readonly number[], tokens: number): Promise<number> {
  await greedyTokens(model, prompt, 1);
  let milliseconds = 0;
  model.scheduler.observe = function* (steps): Steps {
    for (const job of steps) {
      const began = performance.now();
      yield job;
      if (job && MATMUL_KERNELS.includes((job.parts?.[0] ?? job).kernel)) milliseconds += performance.now() - began;
    }
  };
  try {
    const seconds = await secondsFor(() => greedyTokens(model, prompt, tokens));
    return milliseconds / 1000 / seconds;
  } finally {
    model.scheduler.observe = undefined;
  }
}
