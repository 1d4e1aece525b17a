// The GGUFs that all contenders run: 268 M linear weights, which never fit in a cache.

import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GGUF_BLOCKS } from "../../dist/checkpoint/containers/gguf.js";
import { readStored } from "../../dist/checkpoint/containers/stored.js";
import { declareGguf, planGguf } from "../../dist/checkpoint/convert/gguf-file.js";
import { convertCheckpoint, openCheckpoint } from "../../dist/checkpoint/index.js";
import type { Engine } from "../../dist/index.js";
import { writeRandomModel } from "./random-models.ts";
import { TOKENS } from "./workload.ts";

const CONFIG = {
  model_type: "llama",
  hidden_size: 2048,
  intermediate_size: 8192,
  num_hidden_layers: 4,
  num_attention_heads: 16,
  vocab_size: TOKENS.length,
  max_position_embeddings: 2048,
  rms_norm_eps: 1e-5,
  bos_token_id: TOKENS.length - 1,
  eos_token_id: TOKENS.length - 1,
};
/** The one merge never applies. */
const TOKENIZER = {
  model: { type: "BPE", vocab: Object.fromEntries(TOKENS.map((token, id) => [token, id])), merges: ["Q Q"] },
  pre_tokenizer: { type: "ByteLevel" },
};

/** Blocks of a binary16 step and 16 bytes, in which byte j has 8 more than elements j and j + 16. */
function toQ4(engine: Engine, values: Float32Array): Uint8Array {
  const steps = new Float32Array(values.length / 32);
  const blocks = new Uint8Array(18 * steps.length);
  for (let block = 0; block < steps.length; block++) {
    const run = values.subarray(32 * block, 32 * block + 32);
    steps[block] = run.reduce((a, b) => (Math.abs(b) > Math.abs(a) ? b : a)) / -8;
    const code = (index: number): number => Math.min(15, Math.round(run[index] / steps[block]) + 8);
    for (let j = 0; j < 16; j++) blocks[18 * block + 2 + j] = code(j) | (code(j + 16) << 4);
  }
  const view = new DataView(blocks.buffer);
  for (const [block, step] of engine.encode(steps, "f16").entries()) view.setUint16(18 * block, step, true);
  return blocks;
}

/** Q4_0 is no format of ours. This puts it in place of the matrices of a Q8_0 file. */
async function writeQ4(engine: Engine, source: string, path: string): Promise<void> {
  Object.assign(GGUF_BLOCKS, { Q4_0: [32, 18, 2] });
  const checkpoint = await openCheckpoint(source);
  const { stored, gguf } = checkpoint.contents;
  const tensors = [...stored.values()].map(({ name, dtype, shape }) =>
    declareGguf(name, dtype.replace("Q8", "Q4"), shape),
  );
  const entries = [...gguf.values()].map(({ bytes }) => bytes);
  const { header, size, offsets } = await planGguf({}, entries, tensors);
  const file = new Uint8Array(size);
  file.set(header);
  for (const [{ name, dtype }, offset] of offsets)
    file.set(
      dtype === "Q4_0" ? toQ4(engine, await checkpoint.read(engine, name)) : await readStored(stored.get(name)),
      offset,
    );
  await checkpoint.close();
  writeFileSync(path, file);
}

/** Writes those of mxfp4.gguf, nvfp4.gguf, q8_0.gguf and q4_0.gguf that the folder lacks. */
export async function writeSyntheticLlamas(engine: Engine, folder: string): Promise<void> {
  const source = join(folder, "llama");
  const pathOf = (format: string): string => join(folder, `${format}.gguf`);
  writeRandomModel(engine, source, { "config.json": CONFIG, "tokenizer.json": TOKENIZER });
  for (const format of ["mxfp4", "nvfp4", "q8_0"] as const)
    if (!existsSync(pathOf(format))) await convertCheckpoint(engine, source, pathOf(format), { format });
  if (!existsSync(pathOf("q4_0"))) await writeQ4(engine, pathOf("q8_0"), pathOf("q4_0"));
}
