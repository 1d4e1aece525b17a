// How a model's makers would have it generate.

import type { Checkpoint } from "../checkpoint.ts";
import { quote } from "../errors.ts";
import { fromPython, type Json, readJson } from "../json.ts";

export interface Sampling {
  /** 0 always takes the likeliest token. */
  readonly temperature: number;
  /** Only so many of the likeliest tokens are drawn from. 0 is no limit. */
  readonly topK: number;
  /** Of those, only the fewest that have this share of the probability. */
  readonly topP: number;
}

export interface Advice {
  readonly sampling: Sampling;
  readonly stopTokens: readonly number[];
  /** For each setting that is not followed. */
  readonly notes: readonly string[];
}

export const GGUF_SAMPLING = {
  temperature: "general.sampling.temp",
  topK: "general.sampling.top_k",
  topP: "general.sampling.top_p",
} as const;
export const MOST_TEMPERATURE = 1e6;

/** Settings that change what transformers generates, and the values at which they do nothing. */
const UNFOLLOWED: Json = {
  repetition_penalty: 1,
  no_repeat_ngram_size: 0,
  min_p: 0,
  typical_p: 1,
  num_beams: 1,
  suppress_tokens: [],
  begin_suppress_tokens: [],
  bad_words_ids: [],
};

function fieldsOfGguf({ metadata }: Checkpoint): Json {
  const [temperature, top_k, top_p] = Object.values(GGUF_SAMPLING).map((key) => metadata.get(key));
  return { do_sample: temperature !== undefined, temperature, top_k, top_p };
}

/** As in transformers, a model is greedy unless it asks to be sampled. */
export async function readAdvice(checkpoint: Checkpoint): Promise<Advice> {
  const { contents, folder, config } = checkpoint;
  const fields = contents.gguf
    ? fieldsOfGguf(checkpoint)
    : ((await readJson(folder, "generation_config.json", fromPython)) ?? {});
  const notes: string[] = [];
  function follow<Value>(key: string, otherwise: Value, isValid: (value: Value) => boolean): Value {
    const value = fields[key] ?? otherwise;
    if (typeof value === typeof otherwise && isValid(value)) return value;
    notes.push(`The checkpoint recommends ${key} ${quote(value)} for generating, which is not followed.`);
    return otherwise;
  }
  for (const [key, neutral] of Object.entries(UNFOLLOWED))
    follow(key, neutral, (value) => quote(value) === quote(neutral));
  const sampling = follow("do_sample", false, () => true)
    ? {
        temperature: follow("temperature", 1, (value) => value >= 0 && value <= MOST_TEMPERATURE),
        topK: Math.max(
          0,
          follow("top_k", 0, (value) => Number.isInteger(value) && value < 2 ** 31),
        ),
        topP: follow("top_p", 1, (value) => value >= 0 && value <= 1),
      }
    : { temperature: 0, topK: 0, topP: 1 };
  return { sampling, stopTokens: [fields.eos_token_id ?? config.eos_token_id].flat().filter(Number.isInteger), notes };
}
