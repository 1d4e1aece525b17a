// GGUF's vocabulary, as the files that transformers would have.

import type { GgufValue } from "../checkpoint/containers/gguf.ts";
import type { Json } from "../checkpoint/json.ts";
import { Settings } from "../checkpoint/models/settings.ts";
import { SPLITTERS, TokenType } from "../checkpoint/models/vocabulary.ts";
import type { TokenizerFiles } from "./tokenizer.ts";

/** GGUF names one token that ends an answer, where models have several. They are known by their text. */
const ENDINGS = [
  "<|endoftext|>",
  "<|end_of_text|>",
  "<|im_end|>",
  "<|eot_id|>",
  "<|eom_id|>",
  "<|return|>",
  "<|call|>",
];
const ADDED_TYPES: readonly unknown[] = [TokenType.UNKNOWN, TokenType.CONTROL, TokenType.USER_DEFINED];
/** SentencePiece's sign for a space. */
const SPACE = "\u2581";

function arrayOf<Item>(settings: Settings, key: string): Item[] {
  const value = settings.get(key);
  if (typeof value !== "object") throw settings.refusal(key, "an array");
  return Array.from(value as ArrayLike<Item>);
}

function bytePairs(settings: Settings, vocab: Json): Json {
  const splitter = settings.choice("tokenizer.ggml.pre", [...SPLITTERS.keys()]);
  const merges = arrayOf<string>(settings, "tokenizer.ggml.merges");
  return {
    model: { type: "BPE", vocab, merges, ignore_merges: splitter === "llama-bpe" || splitter === "gpt-4o" },
    normalizer: splitter === "qwen2" ? { type: "NFC" } : null,
    pre_tokenizer: { type: "Sequence", pretokenizers: SPLITTERS.get(splitter) },
    decoder: { type: "ByteLevel" },
  };
}

/** SentencePiece joins the neighbours that make the token of the highest score. That is BPE with every such pair ranked. */
function sentencePieces(settings: Settings, vocab: Json, tokens: readonly string[]): Json {
  const scores = arrayOf<number>(settings, "tokenizer.ggml.scores");
  const ranked = [...tokens.keys()].sort((a, b) => scores[b] - scores[a]).map((id) => tokens[id]);
  const merges = ranked.flatMap((token) =>
    Array.from({ length: token.length - 1 }, (_, index) => [token.slice(0, index + 1), token.slice(index + 1)]).filter(
      (pair) => pair.every((half) => Object.hasOwn(vocab, half)),
    ),
  );
  const hasPrefix = settings.flag("tokenizer.ggml.add_space_prefix", true);
  const replace = (from: string, content: string): Json => ({ type: "Replace", pattern: { String: from }, content });
  const [prefix, strip] = hasPrefix
    ? [[{ type: "Prepend", prepend: SPACE }], [{ type: "Strip", content: " ", start: 1, stop: 0 }]]
    : [[], []];
  return {
    model: { type: "BPE", vocab, merges, byte_fallback: true, unk_token: "<unk>" },
    normalizer: { type: "Sequence", normalizers: [...prefix, replace(" ", SPACE)] },
    pre_tokenizer: null,
    decoder: {
      type: "Sequence",
      decoders: [replace(SPACE, " "), { type: "ByteFallback" }, { type: "Fuse" }, ...strip],
    },
  };
}

/** Undefined if it has no vocabulary. */
export function ggufTokenizerFiles(file: string, metadata: ReadonlyMap<string, GgufValue>): TokenizerFiles | undefined {
  const settings = new Settings(file, Object.fromEntries(metadata));
  const kind = settings.choice("tokenizer.ggml.model", ["gpt2", "llama", "none", "no_vocab"], "none");
  if (kind === "none" || kind === "no_vocab") return undefined;
  const tokens = arrayOf<string>(settings, "tokenizer.ggml.tokens");
  const types = arrayOf<number>(settings, "tokenizer.ggml.token_type");
  const vocab = Object.fromEntries(tokens.map((token, id) => [token, id]));
  const added = [...tokens.keys()]
    .filter((id) => ADDED_TYPES.includes(types[id]))
    .map((id) => ({ id, content: tokens[id], special: types[id] !== TokenType.USER_DEFINED, normalized: false }));
  const named = (name: string): string | undefined => tokens[Number(settings.get(`tokenizer.ggml.${name}_token_id`))];
  const bos = named("bos");
  const isLlama = kind === "llama" || settings.get("tokenizer.ggml.pre") === "llama-bpe";
  const addsBos = bos !== undefined && settings.flag("tokenizer.ggml.add_bos_token", isLlama);
  const single = [{ SpecialToken: { id: bos, type_id: 0 } }, { Sequence: { id: "A", type_id: 0 } }];
  const endings = [named("eos"), named("eot"), named("eom"), ...ENDINGS];
  return {
    tokenizer: {
      ...(kind === "gpt2" ? bytePairs(settings, vocab) : sentencePieces(settings, vocab, tokens)),
      added_tokens: added,
      post_processor: addsBos ? { type: "TemplateProcessing", single, pair: single } : null,
    },
    config: { bos_token: bos, eos_token: named("eos") },
    template: settings.get("tokenizer.chat_template"),
    stopTokens: endings.flatMap((token) => (token !== undefined && Object.hasOwn(vocab, token) ? vocab[token] : [])),
  };
}
