// Ours beside native llama.cpp, in one process.

import { getLlama, type Llama } from "node-llama-cpp";
import { secondsFor } from "../../dist/bench/models.js";
import { CHECKED_PROMPT, CHECKED_TOKENS, type Contender, ours, PROMPT, type Rates, race, STEPS } from "./workload.ts";

async function native(llama: Llama, threads: number, folder: string, format: string): Promise<Contender> {
  const file = `${format}.gguf`;
  const model = await llama.loadModel({ modelPath: folder + file });
  const sequence = (await model.createContext({ threads, contextSize: 512 })).getSequence();
  const generate = async (prompt: readonly number[], count: number): Promise<number[]> => {
    const tokens: number[] = [];
    for await (const token of sequence.evaluate(prompt, { yieldEogToken: true }))
      if (tokens.push(token) === count) break;
    return tokens;
  };
  const afresh = async <Result>(work: () => Promise<Result>): Promise<Result> => {
    await sequence.clearHistory();
    return work();
  };
  return {
    name: `node-llama-cpp, ${format}`,
    file,
    continuation: () => afresh(() => generate(CHECKED_PROMPT, CHECKED_TOKENS)),
    decode: () => afresh(async () => STEPS / (await secondsFor(() => generate([0], STEPS)))),
    prompt: () => afresh(async () => PROMPT.length / (await secondsFor(() => generate(PROMPT, 1)))),
  };
}

export default async function measure(request: {
  threads: number;
  rounds: number;
  folder: string;
}): Promise<Record<string, Rates>> {
  const { threads, rounds, folder } = request;
  const llama = await getLlama({
    gpu: false,
    build: "never",
    skipDownload: true,
    maxThreads: threads,
    logLevel: "error",
  });
  const contenders = [
    await ours(threads, folder, "mxfp4", "int8"),
    await ours(threads, folder, "mxfp4", "auto"),
    await native(llama, threads, folder, "mxfp4"),
    await ours(threads, folder, "nvfp4", "int8"),
    await native(llama, threads, folder, "nvfp4"),
  ];
  return race(contenders, folder, rounds).finally(() => llama.dispose());
}
