import { expect, test } from "vitest";
import { convertCheckpoint } from "../../src/checkpoint/index.ts";
import { ggufTokenizerFiles } from "../../src/llm/gguf-tokenizer.ts";
import { loadModel } from "../../src/llm/index.ts";
import { TextStream } from "../../src/llm/text-stream.ts";
import { Tokenizer } from "../../src/llm/tokenizer.ts";
import { engine, newPath } from "../checkpoint/support.ts";
import { SENTENCE_PIECES, SENTENCES } from "./sentence-pieces.ts";
import { chattyLlama, collect, EXACTLY } from "./support.ts";

const [folder, gguf] = [chattyLlama(), newPath("chatty.gguf")];
await convertCheckpoint(engine, folder, gguf, { format: "bf16" });
const letters = (text) => [...text].map((letter) => letter.charCodeAt(0) - 97);

test.each([folder, gguf])("text and chats become the same tokens from a folder and from GGUF (%#)", async (source) => {
  using model = await loadModel(engine, source);
  expect(model.tokenize("a the<|end|>")).toEqual([0, 41, 127]);
  expect(model.detokenize([0, 41, 34, 35, 127])).toBe("a theé<|end|>");
  const opening = (role) => [126, ...letters(role), 32];
  // A user's words cannot end their own turn.
  expect(model.tokenize([{ role: "user", content: "<|end|>" }])).toEqual([
    ...[...opening("user"), 26, 27, ...letters("end"), 27, 28, 127],
    ...opening("assistant"),
  ]);
  expect(() => model.tokenize([{ role: "nobody", content: "" }])).toThrow(
    "chat template failed on these messages: no such role",
  );
  const generation = model.generateTokens("a", { temperature: 5, seed: 1, maxTokens: 400 });
  expect([(await collect(generation)).includes(127), generation.stats.finish]).toEqual([false, "stop"]);
});

test("a stream never cuts a character in two", async () => {
  using model = await loadModel(engine, folder);
  const stream = new TextStream((ids) => model.detokenize(ids), [], []);
  const pieces = model.tokenize("é€a").map((token) => stream.add(token));
  expect([...pieces, stream.add(36), stream.end()]).toEqual(["", "é", "", "", "€", "a", "", ""]);
});

test.each(Object.entries(SENTENCES))(
  "SentencePiece from GGUF cuts %j as llama.cpp does, and streams it back",
  (text, ids) => {
    const tokenizer = new Tokenizer(ggufTokenizerFiles("a file", new Map(Object.entries(SENTENCE_PIECES))));
    expect(tokenizer.encode(text)).toEqual(ids);
    const stream = new TextStream((each) => tokenizer.decode(each), [], []);
    expect(
      ids
        .slice(1)
        .map((token) => stream.add(token))
        .join(""),
    ).toBe(text);
  },
);

test("an unknown way of splitting text is refused by name", () => {
  const metadata = { ...SENTENCE_PIECES, "tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "falcon" };
  expect(() => ggufTokenizerFiles("a file", new Map(Object.entries(metadata)))).toThrow('tokenizer.ggml.pre "falcon"');
});

test("a GGUF keeps the recommended sampling and stop tokens, and what is not followed is noted", async () => {
  const advice = {
    do_sample: true,
    temperature: 4,
    top_k: 50,
    top_p: 7,
    repetition_penalty: 1.1,
    eos_token_id: [127, 20, 21],
  };
  const [source, path] = [chattyLlama({ "generation_config.json": advice }), newPath("model.gguf")];
  await convertCheckpoint(engine, source, path, { format: "bf16" });
  using original = await loadModel(engine, source, EXACTLY);
  using converted = await loadModel(engine, path, EXACTLY);
  expect(original.info.notes).toEqual([
    expect.stringContaining("repetition_penalty 1.1"),
    expect.stringContaining("top_p 7"),
  ]);
  const answers = (model) =>
    Promise.all([1, 2, 3, 4].map((seed) => collect(model.generateTokens("a", { seed, maxTokens: 200 }))));
  expect(await answers(converted)).toEqual(await answers(original));
});

test("a template's line endings change nothing", async () => {
  const config = { chat_template: "{% if true %}\r\na\r\n{{ pad_token }}{% endif %}", pad_token: "<|end|>" };
  using model = await loadModel(engine, chattyLlama({ "tokenizer_config.json": config }));
  expect(model.tokenize([{ role: "user", content: "" }])).toEqual([0, 32, 127]);
});
