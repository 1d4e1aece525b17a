// The real tools read what we write. `npm run test:interop` installs them, and downloads SmolLM2.

import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { getLlama, LlamaChatSession } from "node-llama-cpp";
import { expect, onTestFinished, test } from "vitest";
import { convertCheckpoint, openCheckpoint } from "../../src/checkpoint/index.ts";
import { RelativeError } from "../../src/formats/relative-error.ts";
import { copyOf, engine, expectTensors, fixture, newPath, readAll } from "../checkpoint/support.ts";
import { readFixture } from "../support/fixtures.ts";

const SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";
const llama = await getLlama({ gpu: false, build: "never", skipDownload: true, maxThreads: availableParallelism() });

async function convert(source, options) {
  const path = newPath(options.layout === "gguf" ? "out.gguf" : "out");
  onTestFinished(() => rmSync(dirname(path), { recursive: true }));
  return [path, await convertCheckpoint(engine, source, path, options)];
}

async function expectAgreement(path, tolerance) {
  const out = join(dirname(path), "theirs.safetensors");
  execFileSync(join(import.meta.dirname, ".python/bin/python"), [join(import.meta.dirname, "decode.py"), path, out], {
    stdio: "pipe",
  });
  await using ours = await openCheckpoint(path);
  const stored = await openCheckpoint(out);
  expect(ours.tensors.size).toBeGreaterThan(10);
  for (const name of ours.tensors.keys()) {
    const read = async (from) => ({ [name]: { ...from.tensors.get(name), data: await from.read(engine, name) } });
    expectTensors(await read(stored), await read(ours), tolerance);
  }
  await stored.close();
}

/** compressed-tensors rounds FP4 to BF16 on the way. Its block FP8, and transformers', need whole tiles. */
test.each([
  [SMOL, { format: "nvfp4" }, 2 ** -7],
  [SMOL, { format: "mxfp4" }, 0],
  [SMOL, { format: "mxfp8-e4m3" }, 0],
  [SMOL, { format: "fp8-e4m3" }, 0],
  [SMOL, { format: "fp8-e4m3", block: "tensor" }, 0],
  [SMOL, { format: "fp8-e4m3", block: [64, 64] }, 0],
  [SMOL, { format: "fp8-e4m3", block: [64, 64], layout: "deepseek" }, 0],
  [SMOL, { format: "nvfp4", layout: "gguf" }, 5e-7],
  [SMOL, { format: "mxfp4", layout: "gguf" }, 0],
  [SMOL, { format: "q8_0", layout: "gguf" }, 0],
  [fixture("model-qwen3-fp8"), { format: "fp8-e4m3" }, 0],
  [fixture("model-qwen3-fp8"), { format: "fp8-e4m3", layout: "deepseek" }, 0],
  [fixture("mlx-mxfp4"), { format: "mxfp4" }, 0],
  [fixture("model-gpt-oss"), { format: "mxfp4" }, 0],
  [fixture("model-gpt-oss"), { format: "bf16" }, 0],
])("Python has our values: %s, %j", async (source, options, tolerance) => {
  await expectAgreement((await convert(source, options))[0], tolerance);
});

test.each([
  { format: "hif4" },
  { format: "hif8" },
  { format: "mxfp6-e2m3" },
  { format: "mxint8" },
  { format: "fp8-e4m3", layout: "deepseek" },
])("SmolLM2 reads back with the errors that were reported: %j", async (options) => {
  const [path, { tensors }] = await convert(SMOL, options);
  const [before, after] = [await readAll(SMOL), await readAll(path)];
  expect(tensors.filter(({ format }) => format === options.format)).toHaveLength(210);
  for (const { name, error = 0 } of tensors) {
    expect(new RelativeError().add(after[name].data, before[name].data).value).toBeCloseTo(error, 9);
    expect(error).toBeLessThan(0.1);
  }
});

test.each(["nvfp4", "mxfp4", "q8_0"])("llama.cpp chats from our %s GGUF", async (format) => {
  const model = await llama.loadModel({ modelPath: (await convert(SMOL, { format, layout: "gguf" }))[0] });
  // These ids are those of Hugging Face's tokenizer.
  expect(model.tokenize("<|im_start|>Naïve 2027, isn't it?", true)).toEqual([
    1, 26062, 46494, 216, 34, 32, 34, 39, 28, 3247, 982, 357, 47,
  ]);
  const context = await model.createContext({ contextSize: 256 });
  const chat = new LlamaChatSession({ contextSequence: context.getSequence() });
  expect(await chat.prompt("What is the capital of France?", { maxTokens: 24 })).toContain("Paris");
  await model.dispose();
});

test.each([
  // In MXFP4, llama.cpp's 8-bit activations change one prediction. convert.test.ts holds that file to its converter's.
  ["model-gpt-oss", "f32"],
  ["ct-nvfp4-moe", "nvfp4"],
  ["modelopt-nvfp4", "nvfp4"],
  ["model-llama", "bf16"],
])("llama.cpp predicts what transformers does from our GGUF of %s", async (name, format) => {
  const { input_ids: ids, logits } = await readFixture(`checkpoints/${name}/logits.safetensors.gz`);
  const size = logits.shape[1];
  // node-llama-cpp cannot do without a vocabulary.
  const source = copyOf(name);
  const vocab = Object.fromEntries(["a", "b", "ab", "Ċ"].map((token, id) => [token, id]));
  writeFileSync(
    join(source, "tokenizer.json"),
    JSON.stringify({ model: { vocab, merges: ["a b"] }, pre_tokenizer: { type: "ByteLevel" } }),
  );
  const model = await llama.loadModel({ modelPath: (await convert(source, { format, layout: "gguf" }))[0] });
  const sequence = (await model.createContext({ contextSize: 256 })).getSequence();
  for (const [position, id] of ids.data.entries()) {
    const tokens = sequence.evaluate([id], { yieldEogToken: true });
    const { value: predicted } = await tokens.next();
    await tokens.return();
    const row = logits.data.subarray(position * size, (position + 1) * size);
    // It rounds activations to 8 bits, which may swap a near tie.
    expect(Math.max(...row) - row[predicted]).toBeLessThan(0.1);
  }
  await model.dispose();
});
