// What tokenizer.json and GGUF's vocabulary have in common.

import { isRecord, type Json } from "../json.ts";
import { type Folder, readWhole } from "../sources/source.ts";

export const TokenType = { NORMAL: 1, UNKNOWN: 2, CONTROL: 3, USER_DEFINED: 4, UNUSED: 5 } as const;

const CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const wordsWith = (digits: string): string =>
  String.raw`${CONTRACTIONS}|[^\r\n\p{L}\p{N}]?\p{L}+|${digits}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`;
const casedWord = (upper: string, lower: string): string =>
  String.raw`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]${upper}[\p{Ll}\p{Lm}\p{Lo}\p{M}]${lower}${CONTRACTIONS}?`;

const byteLevel = (splits: boolean): Json => ({ type: "ByteLevel", add_prefix_space: false, use_regex: splits });
const splitBy = (pattern: string): Json[] => [
  { type: "Split", pattern: { Regex: pattern }, behavior: "Isolated", invert: false },
  byteLevel(false),
];

/** llama.cpp has its ways of splitting text built in. By their names, these are the steps that tokenizer.json gives. */
export const SPLITTERS: ReadonlyMap<string, readonly Json[]> = new Map([
  ["gpt-2", [byteLevel(true)]],
  ["smollm", [{ type: "Digits", individual_digits: true }, byteLevel(true)]],
  ["llama-bpe", splitBy(wordsWith(String.raw`\p{N}{1,3}`))],
  ["qwen2", splitBy(wordsWith(String.raw`\p{N}`))],
  [
    "gpt-4o",
    splitBy(
      String.raw`${casedWord("*", "+")}|${casedWord("+", "*")}|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
    ),
  ],
]);

export const listOf = (value: unknown): Json[] => (Array.isArray(value) ? value : [value]).filter(isRecord);

/** The second argument is tokenizer_config.json. */
export async function chatTemplateOf(folder: Folder, { chat_template: given }: Json): Promise<unknown> {
  const file = await folder.open("chat_template.jinja");
  if (file) return new TextDecoder().decode(await readWhole(file));
  return Array.isArray(given) ? listOf(given).find(({ name }) => name === "default")?.template : given;
}
