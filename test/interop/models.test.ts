// We generate what transformers does, and cut text as llama.cpp does.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { getLlama } from "node-llama-cpp";
import { expect, test } from "vitest";
import { ValueType } from "../../src/checkpoint/containers/gguf.ts";
import { planGguf } from "../../src/checkpoint/convert/gguf-file.ts";
import { ggufModelOf } from "../../src/checkpoint/convert/gguf-model.ts";
import { convertCheckpoint } from "../../src/checkpoint/index.ts";
import { loadModel } from "../../src/llm/index.ts";
import { engine, newPath } from "../checkpoint/support.ts";
import { SENTENCE_PIECES, SENTENCES } from "../llm/sentence-pieces.ts";
import { collect, randomModel } from "../llm/support.ts";

const SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const gguf = newPath("smol.gguf");
await convertCheckpoint(engine, `hf:${SMOL}`, gguf, { format: "bf16" });

test.each(["Why is the sky blue?", "Write a long story about a naïve 🐝 in 2027."])(
  "64 greedy tokens are transformers': %s",
  async (content) => {
    const [python, script] = [".python/bin/python", "generate.py"].map((path) => join(import.meta.dirname, path));
    const { prompt, tokens } = JSON.parse(execFileSync(python, [script, SMOL, content, "64"], { stdio: "pipe" }));
    expect(tokens).toHaveLength(64);
    for (const source of [`hf:${SMOL}`, gguf]) {
      using model = await loadModel(engine, source);
      const chat = [{ role: "user", content }];
      expect(model.tokenize(chat)).toEqual(prompt);
      expect(await collect(model.generateTokens(chat, { maxTokens: 64 }))).toEqual(tokens);
    }
  },
);

test("SmolLM2 answers in NVFP4", async () => {
  using model = await loadModel(engine, `hf:${SMOL}`, { format: "nvfp4" });
  const pieces = await collect(model.generate([{ role: "user", content: "What is the capital of France?" }]));
  expect(pieces.join("")).toContain("Paris");
});

test("the SentencePiece answers are llama.cpp's", async () => {
  const typeOf = (key, value) =>
    typeof value === "string"
      ? ValueType.STRING
      : ValueType[/scores/.test(key) ? "FLOAT32" : /_id$/.test(key) ? "UINT32" : "INT32"];
  const entries = Object.entries(SENTENCE_PIECES).map(([key, value]) => [
    key,
    Array.isArray(value)
      ? { type: ValueType.ARRAY, subType: typeOf(key, value[0]), value }
      : { type: typeOf(key, value), value },
  ]);
  const settings = ggufModelOf(
    randomModel({ vocab_size: SENTENCE_PIECES["tokenizer.ggml.tokens"].length }).config,
  ).entries;
  const { header, size } = await planGguf({ ...settings, ...Object.fromEntries(entries) }, [], []);
  const modelPath = newPath("vocabulary.gguf");
  writeFileSync(modelPath, Buffer.concat([header], size));
  const llama = await getLlama({ gpu: false, build: "never", skipDownload: true });
  const model = await llama.loadModel({ modelPath, vocabOnly: true });
  for (const [text, ids] of Object.entries(SENTENCES)) expect([1, ...model.tokenize(text)]).toEqual(ids);
});
