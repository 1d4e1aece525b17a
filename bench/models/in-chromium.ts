// Ours beside wllama, in one page.

import { Wllama } from "@wllama/wllama/esm/index.js";
import { Wllama as OldWllama } from "wllama2/esm/index.js";
import {
  CHECKED_PROMPT,
  CHECKED_TOKENS,
  type Contender,
  idsOf,
  ours,
  PROMPT,
  type Rates,
  race,
  STEPS,
  textOf,
} from "./workload.ts";

const FOLDER = new URL("models/", location.href).href;
const peerFile = (name: string): string => new URL(`peers/${name}`, location.href).href;
const blobOf = async (file: string): Promise<Blob> => (await fetch(FOLDER + file)).blob();

/** The last release with SIMD kernels. It predates MXFP4. */
async function oldWllama(threads: number): Promise<Contender> {
  const paths = ["single-thread/wllama.wasm", "multi-thread/wllama.wasm"].map((name) => [
    name,
    peerFile(`wllama2/${name}`),
  ]);
  const wllama = new OldWllama(Object.fromEntries(paths), { suppressNativeLog: true });
  await wllama.loadModel([await blobOf("q4_0.gguf")], { n_threads: threads, n_ctx: 512, n_batch: 512 });
  if (wllama.getNumThreads() !== threads) throw new Error(`wllama 2.3.1 has ${wllama.getNumThreads()} threads`);
  const rate = async (kind: string, tokens: number): Promise<number> =>
    (1000 * tokens) / (await wllama._testBenchmark(kind, tokens)).t_ms;
  return {
    name: "wllama 2.3.1, Q4_0",
    file: "q8_0.gguf",
    continuation: async () =>
      idsOf(await wllama.createCompletion(textOf(CHECKED_PROMPT), { nPredict: CHECKED_TOKENS, sampling: { temp: 0 } })),
    decode: () => rate("tg", STEPS),
    prompt: () => rate("pp", PROMPT.length),
  };
}

/** Its 32-bit build is for browsers with no JSPI. */
async function currentWllama(threads: number, is32Bit: boolean): Promise<Contender> {
  if (is32Bit) Reflect.deleteProperty(WebAssembly, "Suspending");
  const wllama = new Wllama({ default: peerFile("wllama/wllama.wasm") }, { suppressNativeLog: true });
  wllama.setCompat(
    is32Bit ? { worker: peerFile("wllama-compat/wllama.js"), wasm: peerFile("wllama-compat/wllama.wasm") } : null,
  );
  const settings = { n_threads: threads, n_ctx: 512, n_gpu_layers: 0, n_parallel: 1, flash_attn: false };
  await wllama.loadModel([await blobOf("mxfp4.gguf")], settings);
  const complete = async (prompt: readonly number[], tokens: number) => {
    const options = {
      prompt: textOf(prompt),
      max_tokens: tokens,
      temperature: 0,
      cache_prompt: false,
      ignore_eos: true,
    };
    const answer = await wllama.createCompletion(options);
    if (answer.timings.prompt_n !== prompt.length) throw new Error(`wllama read ${answer.timings.prompt_n} tokens`);
    return answer;
  };
  return {
    name: `wllama 3.13.0${is32Bit ? " compat" : ""}, mxfp4`,
    file: "mxfp4.gguf",
    continuation: async () => idsOf((await complete(CHECKED_PROMPT, CHECKED_TOKENS)).choices[0].text),
    decode: async () => (1000 * STEPS) / (await complete([0], STEPS + 1)).timings.predicted_ms,
    prompt: async () => (1000 * PROMPT.length) / (await complete(PROMPT, 1)).timings.prompt_ms,
  };
}

export default async function measure({
  threads,
  rounds,
}: {
  threads: number;
  rounds: number;
}): Promise<Record<string, Rates>> {
  const contenders = [
    await ours(threads, FOLDER, "mxfp4", "int8"),
    await ours(threads, FOLDER, "mxfp4", "auto"),
    await oldWllama(threads),
    await currentWllama(threads, false),
    await currentWllama(threads, true),
  ];
  return race(contenders, FOLDER, rounds);
}
