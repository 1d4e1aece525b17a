// What a checkpoint has beside its weights for generating text.

import type { Checkpoint } from "../checkpoint/checkpoint.ts";
import { CheckpointError, rootCause } from "../checkpoint/errors.ts";
import { fromPython, readJson } from "../checkpoint/json.ts";
import { type Advice, readAdvice } from "../checkpoint/models/advice.ts";
import { chatTemplateOf } from "../checkpoint/models/vocabulary.ts";
import { ggufTokenizerFiles } from "./gguf-tokenizer.ts";
import { Tokenizer, type TokenizerFiles } from "./tokenizer.ts";

export interface Language extends Advice {
  /** Or why there is none. A model still runs on token ids then. */
  readonly tokenizer: Tokenizer | CheckpointError;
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
    return found
      ? new Tokenizer(found)
      : new CheckpointError(`${name} has no ${lack}, which text needs. Token ids work without it`);
  } catch (error) {
    if (error instanceof CheckpointError) return error;
    return new CheckpointError(`${name} has a tokenizer that cannot be used: ${rootCause(error)}`);
  }
}

export async function readLanguage(checkpoint: Checkpoint): Promise<Language> {
  const [tokenizer, advice] = [await readTokenizer(checkpoint), await readAdvice(checkpoint)];
  const stopTokens = [...advice.stopTokens, ...(tokenizer instanceof Tokenizer ? tokenizer.stopTokens : [])];
  return { ...advice, tokenizer, stopTokens };
}
