// Loads a model by path, or in a browser by URL, and has two chats at once.

import { createEngine } from "narrowfloat";
import { loadModel } from "narrowfloat/llm";

export default async function run(ids) {
  const engine = await createEngine({ threads: 2 });
  const exact = await loadModel(engine, "checkpoints/model-gpt-oss/", { activations: "f32", kvCache: "f32" });
  const chatty = await loadModel(await createEngine({ threads: 2, simd: "plain" }), "chatty/", { format: "nvfp4" });
  async function answer(seed) {
    let text = "";
    for await (const piece of chatty.generate([{ role: "user", content: "hi" }], {
      temperature: 2,
      seed,
      maxTokens: 30,
    }))
      text += piece;
    return text;
  }
  return { logits: [...(await exact.logits(ids))], answers: await Promise.all([1, 2].map(answer)) };
}
