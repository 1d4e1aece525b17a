// A byte-level BPE tokenizer from tokenizer.json, as GGUF's entries.

import type { Checkpoint } from "../checkpoint.ts";
import { ValueType } from "../containers/gguf.ts";
import { CheckpointError } from "../errors.ts";
import { isRecord, type Json, readJson } from "../json.ts";
import { type Advice, GGUF_SAMPLING, readAdvice } from "../models/advice.ts";
import { chatTemplateOf, listOf, SPLITTERS, TokenType } from "../models/vocabulary.ts";
import { type Entries, text } from "./gguf-model.ts";

const SPECIAL_TOKENS = { bos: "bos", eos: "eos", pad: "padding", unk: "unknown" };
const MAX_TOKENS = 2 ** 21;

function splitterOf({ model, pre_tokenizer: pre }: Json): string | undefined {
  if (!isRecord(model?.vocab) || !Array.isArray(model.merges)) return undefined;
  const outline = (steps: readonly Json[]): string => steps.map((step) => step.pattern?.Regex ?? step.type).join(" ");
  return [...SPLITTERS].find(([, steps]) => outline(steps) === outline(listOf(pre?.pretokenizers ?? pre)))?.[0];
}

function tokensOf(tokenizer: Json, size: number, fileName: string): { tokens: string[]; types: number[] } {
  const tokens = Array.from({ length: size }, (_, id) => `[PAD${id}]`);
  const types = tokens.map((): number => TokenType.UNUSED);
  const add = (token: unknown, id: unknown, type: number): void => {
    if (typeof token !== "string" || typeof id !== "number" || !(id in tokens))
      throw new CheckpointError(`${fileName} has a token that does not fit the model's ${size}`);
    [tokens[id], types[id]] = [token, type];
  };
  for (const [token, id] of Object.entries(tokenizer.model.vocab)) add(token, id, TokenType.NORMAL);
  for (const { content, id, special } of listOf(tokenizer.added_tokens))
    add(content, id, special ? TokenType.CONTROL : TokenType.USER_DEFINED);
  return { tokens, types };
}

/** GGUF has keys for two more stop tokens. Its readers know the usual ones by their text too. */
function adviceEntries({ sampling, stopTokens }: Advice, isExtra: (id: number) => boolean): Entries {
  const entries: Entries = {};
  for (const [index, id] of stopTokens.filter(isExtra).slice(0, 2).entries())
    entries[`tokenizer.ggml.${["eot", "eom"][index]}_token_id`] = { type: ValueType.UINT32, value: id };
  if (sampling.temperature === 0) return entries;
  entries[GGUF_SAMPLING.temperature] = { type: ValueType.FLOAT32, value: sampling.temperature };
  entries[GGUF_SAMPLING.topK] = { type: ValueType.INT32, value: sampling.topK };
  entries[GGUF_SAMPLING.topP] = { type: ValueType.FLOAT32, value: sampling.topP };
  return entries;
}

/** With a note if there is no vocabulary. */
export async function vocabularyOf(checkpoint: Checkpoint): Promise<[Entries, ...notes: string[]]> {
  const { folder, config } = checkpoint;
  const tokenizer = await readJson(folder, "tokenizer.json");
  const splitter = tokenizer && splitterOf(tokenizer);
  if (!splitter || config.vocab_size > MAX_TOKENS) {
    const cause = tokenizer
      ? "tokenizer.json is not a byte-level BPE of a kind that is known"
      : "there is no tokenizer.json";
    return [
      { "tokenizer.ggml.model": text("none") },
      `The GGUF has no vocabulary, and runs on token ids alone: ${cause}.`,
    ];
  }
  const settings = (await readJson(folder, "tokenizer_config.json")) ?? {};
  const { tokens, types } = tokensOf(tokenizer, config.vocab_size, `${folder.name}: tokenizer.json`);
  const array = (subType: number, value: unknown[]): Entries[string] => ({
    type: ValueType.ARRAY,
    subType,
    value,
  });
  const processors = listOf(tokenizer.post_processor?.processors ?? tokenizer.post_processor);
  const addsBos = settings.add_bos_token ?? processors.some(({ single }) => single?.[0]?.SpecialToken);
  const merges = tokenizer.model.merges.map((merge: string | string[]) => [merge].flat().join(" "));
  const entries: Entries = {
    "tokenizer.ggml.model": text("gpt2"),
    "tokenizer.ggml.pre": text(splitter),
    "tokenizer.ggml.tokens": array(ValueType.STRING, tokens),
    "tokenizer.ggml.token_type": array(ValueType.INT32, types),
    "tokenizer.ggml.merges": array(ValueType.STRING, merges),
    "tokenizer.ggml.add_bos_token": { type: ValueType.BOOL, value: Boolean(addsBos) },
  };
  for (const [theirs, ours] of Object.entries(SPECIAL_TOKENS)) {
    const token = settings[`${theirs}_token`];
    const id = token ? tokens.indexOf(token.content ?? token) : [config[`${theirs}_token_id`]].flat()[0];
    if (typeof id === "number" && id in tokens)
      entries[`tokenizer.ggml.${ours}_token_id`] = { type: ValueType.UINT32, value: id };
  }
  const template = await chatTemplateOf(folder, settings);
  if (typeof template === "string") entries["tokenizer.chat_template"] = text(template);
  const eos = entries["tokenizer.ggml.eos_token_id"]?.value;
  const advice = await readAdvice(checkpoint);
  return [{ ...entries, ...adviceEntries(advice, (id) => id !== eos && id in tokens) }];
}
