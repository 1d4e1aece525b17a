// What a checkpoint has beside its weights for generating text.

import type { Checkpoint } from "../checkpoint/checkpoint.ts";
import { CheckpointError, rootCause } from "../checkpoint/errors.ts";
import { fromPython, type Json, readJson } from "../checkpoint/json.ts";
import { chatTemplateOf } from "../checkpoint/models/vocabulary.ts";
import { ggufTokenizerFiles } from "./gguf-tokenizer.ts";
import type { Sampling } from "./sampling.ts";
import { Tokenizer, type TokenizerFiles } from "./tokenizer.ts";

export interface Language {
  /** Or why there is none. A model still runs on token ids then. */
  readonly tokenizer: Tokenizer | CheckpointError;
  readonly stopTokens: readonly number[];
  /** What its makers recommend. */
  readonly sampling: Sampling;
}

async function readTokenizerFiles({ folder }: Checkpoint): Promise<TokenizerFiles | undefined> {
  const tokenizer = await readJson(folder, "tokenizer.json");
  if (!tokenizer) return undefined;
  const config = (await readJson(folder, "tokenizer_config.json", fromPython)) ?? {};
  return { tokenizer, config, template: await chatTemplateOf(folder, config), stopTokens: [] };
}

async function readTokenizer(checkpoint: Checkpoint): Promise<Language["tokenizer"]> {
  const { contents, folder, metadata } = checkpoint;
  const name = contents.gguf ? contents.files[0].name : folder.name;
  const files = contents.gguf ? undefined : await readTokenizerFiles(checkpoint);
  try {
    const found = contents.gguf ? ggufTokenizerFiles(name, metadata) : files;
    const lack = contents.gguf ? "vocabulary" : "tokenizer.json";
    return found ? new Tokenizer(found) : new CheckpointError(`${name} has no ${lack}, so it runs on token ids alone`);
  } catch (error) {
    if (error instanceof CheckpointError) return error;
    return new CheckpointError(`${name} has a tokenizer that cannot be used: ${rootCause(error)}`);
  }
}

/** As in transformers, a model is greedy unless it asks to be sampled. */
function samplingOf({ do_sample: samples, temperature, top_k: topK, top_p: topP }: Json): Sampling {
  return samples
    ? { temperature: temperature ?? 1, topK: topK ?? 0, topP: topP ?? 1 }
    : { temperature: 0, topK: 0, topP: 1 };
}

export async function readLanguage(checkpoint: Checkpoint): Promise<Language> {
  const { contents, folder, config, metadata } = checkpoint;
  const tokenizer = await readTokenizer(checkpoint);
  const recommended = (key: string): unknown => metadata.get(`general.sampling.${key}`);
  const generation: Json = contents.gguf
    ? {
        do_sample: recommended("temp"),
        temperature: recommended("temp"),
        top_k: recommended("top_k"),
        top_p: recommended("top_p"),
      }
    : ((await readJson(folder, "generation_config.json", fromPython)) ?? {});
  const endings = [
    generation.eos_token_id ?? config.eos_token_id,
    tokenizer instanceof Tokenizer && tokenizer.stopTokens,
  ];
  return { tokenizer, stopTokens: endings.flat().filter(Number.isInteger), sampling: samplingOf(generation) };
}
