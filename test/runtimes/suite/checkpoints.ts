// Opens checkpoints by path, or in a browser by URL, and as a Blob. Where there is a disk, it converts one too.

import { createEngine } from "narrowfloat";
import { convertCheckpoint, openCheckpoint } from "narrowfloat/checkpoint";

export default async function openAll() {
  const engine = await createEngine();
  const files = globalThis.process?.getBuiltinModule("node:fs");
  async function digestsOf(source) {
    const checkpoint = await openCheckpoint(source);
    const digests = {};
    for (const [name, { shape }] of checkpoint.tensors) {
      const values = (await checkpoint.load(engine, name)).dequantize().map((value) => value + 0);
      const digest = new DataView(await crypto.subtle.digest("SHA-256", values)).getBigUint64(0);
      digests[name] = `${shape.join("x")} ${digest.toString(16).padStart(16, "0")}`;
    }
    await checkpoint.close();
    return digests;
  }
  const path = "checkpoints/gguf-gpt-oss/model.gguf";
  if (files) await convertCheckpoint(engine, "checkpoints/model-gpt-oss", "out.gguf", { format: "mxfp4", force: true });
  return {
    sharded: await digestsOf("checkpoints/deepseek-v3-fp8/"),
    gguf: await digestsOf(path),
    blob: await digestsOf(files ? new Blob([files.readFileSync(path)]) : await (await fetch(path)).blob()),
    converted: files && (await digestsOf("out.gguf")),
  };
}
