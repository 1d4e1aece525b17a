// A small SentencePiece vocabulary as GGUF's entries. test/interop checks that llama.cpp gives these ids.

const BYTES = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
const PIECES = ["he", "▁t", "er", "▁the", "re", "th", "▁▁", "ere", "▁there", "▁h", ..."▁thera"];
const TOKENS = ["<unk>", "<s>", "</s>", ...BYTES, ...PIECES];

export const SENTENCE_PIECES = {
  "tokenizer.ggml.model": "llama",
  "tokenizer.ggml.tokens": TOKENS,
  "tokenizer.ggml.scores": TOKENS.map((_, id) => Math.min(0, 259 - id)),
  "tokenizer.ggml.token_type": [2, 3, 3, ...BYTES.map(() => 6), ...PIECES.map(() => 1)],
  "tokenizer.ggml.bos_token_id": 1,
  "tokenizer.ggml.eos_token_id": 2,
};

export const SENTENCES = {
  "there the rather": [1, 267, 262, 269, 273, 274, 270, 259, 273],
  "  here é\n": [1, 265, 269, 259, 263, 269, 198, 172, 13],
};
