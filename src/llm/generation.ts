// One answer, token by token.

import { seededUniform } from "../core/random.ts";
import type { Caches } from "./caches.ts";
import type { LogitReader } from "./decoder.ts";
import type { Plan } from "./options.ts";
import { chooseToken } from "./sampling.ts";
import type { Scheduler } from "./scheduler.ts";

export interface GenerationStats {
  promptTokens: number;
  /** Those of the prompt that were in the cache already. */
  cachedTokens: number;
  /** Generated so far, without a stop token. */
  tokens: number;
  firstTokenSeconds: number | undefined;
  /** After the first. */
  tokensPerSecond: number | undefined;
  /** Why it ended, if it has: a stop token or text, `maxTokens`, or a full context. */
  finish: "stop" | "maxTokens" | "context" | undefined;
}

export interface Generation<Piece> extends AsyncGenerator<Piece, void, void> {
  /** Always up to date. */
  readonly stats: Readonly<GenerationStats>;
}

export function withStats<Piece>(
  begin: (stats: GenerationStats) => AsyncGenerator<Piece, void, void>,
): Generation<Piece> {
  const stats: GenerationStats = {
    promptTokens: 0,
    cachedTokens: 0,
    tokens: 0,
    firstTokenSeconds: undefined,
    tokensPerSecond: undefined,
    finish: undefined,
  };
  return Object.assign(begin(stats), { stats });
}

export interface Machinery {
  readonly scheduler: Scheduler;
  readonly caches: Caches;
  readonly context: number;
}

/** It works one token ahead of its reader, so that a reader who is a little slow does not miss a step. */
export async function* generateTokens(
  { scheduler, caches, context }: Machinery,
  prompt: readonly number[],
  plan: Plan,
  stats: GenerationStats,
): AsyncGenerator<number, void, void> {
  const began = performance.now();
  const tokens = [...prompt];
  const uniform = seededUniform(plan.seed);
  const limitReached = (): GenerationStats["finish"] =>
    stats.tokens === plan.maxTokens ? "maxTokens" : tokens.length > context ? "context" : undefined;
  plan.signal?.throwIfAborted();
  stats.promptTokens = prompt.length;
  stats.finish = limitReached();
  if (stats.finish) return;

  const cache = caches.take(prompt);
  stats.cachedTokens = Math.min(cache.sharedLength(prompt), prompt.length - 1);
  const leaving = new AbortController();
  const signal = AbortSignal.any([leaving.signal, plan.signal ?? []].flat());
  let isGivenBack = false;
  const giveBack = (): void => {
    if (!isGivenBack) caches.giveBack(cache, true);
    isGivenBack = true;
  };
  // A reader who aborts may never read again.
  if (plan.signal) signal.addEventListener("abort", giveBack);
  const nextToken = async (): Promise<number> => {
    const draw = uniform();
    let token: number | undefined;
    const read: LogitReader = function* (space, logits) {
      token = yield* chooseToken(space, logits, plan, draw);
    };
    await scheduler.run({ cache, tokens, firstWanted: tokens.length - 1, read, signal });
    if (token === undefined)
      throw new RangeError(
        "the logits are not finite: the weights have NaN or infinity, or the activations overflowed",
      );
    const seconds = (performance.now() - began) / 1000;
    if (stats.firstTokenSeconds === undefined) stats.firstTokenSeconds = seconds;
    else stats.tokensPerSecond = (tokens.length - prompt.length) / (seconds - stats.firstTokenSeconds);
    return token;
  };
  try {
    for (let next: Promise<number> | undefined = nextToken(); next; ) {
      const token: number = await next;
      signal.throwIfAborted();
      if (plan.stopTokens.includes(token)) {
        stats.finish = "stop";
        return;
      }
      tokens.push(token);
      stats.tokens++;
      stats.finish = limitReached();
      next = stats.finish ? undefined : nextToken();
      // It is awaited later, or never.
      next?.catch(() => {});
      yield token;
    }
  } finally {
    leaving.abort();
    giveBack();
  }
}
