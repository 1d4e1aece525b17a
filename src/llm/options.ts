// The arguments of a model's calls, and the checks on them.

import { MOST_TEMPERATURE, type Sampling } from "../checkpoint/models/advice.ts";
import type { Architecture } from "../checkpoint/models/architecture.ts";
import {
  arrayType,
  checkAsyncOptions,
  checkBoolean,
  checkInteger,
  checkNumber,
  checkOptions,
  outOfRange,
  wrongType,
} from "../core/arguments.ts";
import { checkSeed } from "../core/recipe.ts";
import type { Language } from "./language.ts";
import type { Message } from "./tokenizer.ts";

/** Text to continue, a conversation to answer, or token ids. */
export type Prompt = string | readonly Message[] | ArrayLike<number>;

export interface GenerateOptions {
  /** By default it goes on until the model stops or the context is full. */
  readonly maxTokens?: number | undefined;
  /** 0 always takes the likeliest token. This and the next two default to what the checkpoint recommends. */
  readonly temperature?: number | undefined;
  /** Only so many of the likeliest tokens are drawn from. 0 is no limit. */
  readonly topK?: number | undefined;
  /** Of those, only the fewest that have this share of the probability. */
  readonly topP?: number | undefined;
  /** From 0 to 2³² − 1. By default it is random. */
  readonly seed?: number | undefined;
  /** Token ids or texts that end the answer, and are left out of it. */
  readonly stop?: number | string | readonly (number | string)[] | undefined;
  /** True to go on past the model's own stop tokens. */
  readonly ignoreEos?: boolean | undefined;
  /** The generator then throws the signal's reason. */
  readonly signal?: AbortSignal | undefined;
}

/** Checked `GenerateOptions`. */
export interface Plan extends Sampling {
  readonly maxTokens: number;
  readonly seed: number;
  readonly stopTokens: readonly number[];
  readonly stopTexts: readonly string[];
  readonly signal: AbortSignal | undefined;
}

const OPTIONS = ["maxTokens", "temperature", "topK", "topP", "seed", "stop", "ignoreEos", "signal"];

export function checkGenerateOptions(options: GenerateOptions, { vocabulary }: Architecture, language: Language): Plan {
  checkOptions("options", options, OPTIONS);
  const asksForSampling = options.topK !== undefined || options.topP !== undefined;
  const {
    maxTokens = Infinity,
    temperature = language.sampling.temperature || Number(asksForSampling),
    topK = language.sampling.topK,
    topP = language.sampling.topP,
    stop = [],
    ignoreEos = false,
  } = options;
  if (maxTokens !== Infinity) checkInteger("maxTokens", maxTokens, 0, Number.MAX_SAFE_INTEGER);
  checkNumber("temperature", temperature, MOST_TEMPERATURE);
  checkInteger("topK", topK, 0, 2 ** 32 - 1);
  checkNumber("topP", topP, 1);
  const seed = checkSeed(options.seed);
  checkBoolean("ignoreEos", ignoreEos);
  const stops: unknown[] = [stop].flat();
  const stopTexts = stops.filter((each) => typeof each === "string");
  if (stopTexts.includes("")) throw outOfRange("a text in stop", "at least one character", "");
  const stopTokens = stops.filter((each) => typeof each !== "string") as number[];
  for (const token of stopTokens) checkInteger("a token id in stop", token, 0, vocabulary - 1);
  if (!ignoreEos) stopTokens.push(...language.stopTokens);
  return { maxTokens, temperature, topK, topP, seed, stopTokens, stopTexts, signal: checkAsyncOptions(options).signal };
}

export function isConversation(prompt: unknown): prompt is readonly Message[] {
  return Array.isArray(prompt) && typeof prompt[0] === "object";
}

export function checkMessages(messages: readonly Message[]): void {
  for (const [index, message] of messages.entries()) {
    for (const field of ["role", "content"] as const)
      if (typeof message?.[field] !== "string")
        throw wrongType(`messages[${index}].${field}`, "a string", message?.[field]);
  }
}

export function tooLong(name: string, tokens: number | string, { context }: Architecture): RangeError {
  return new RangeError(`${name} has ${tokens} tokens, and the model's context holds ${context}`);
}

/** Returns a copy. */
export function checkTokenIds(name: string, ids: unknown, { vocabulary }: Architecture): number[] {
  if (!Array.isArray(ids) && !/Array$/.test(arrayType(ids) ?? "")) throw wrongType(name, "an array of token ids", ids);
  return Array.from(ids as ArrayLike<unknown>, (id, index) => {
    checkInteger(`${name}[${index}]`, id, 0, vocabulary - 1);
    return id;
  });
}
