// What each contender does with the synthetic Llama, and the race between them.

import { greedyTokens, secondsToFirstToken, tokensPerSecond } from "../../dist/bench/models.js";
import { median } from "../../dist/bench/statistics.js";
import { seededUniform } from "../../dist/core/random.js";
import { createEngine } from "../../dist/index.js";
import { loadModel, type Model } from "../../dist/llm/index.js";

const LETTERS = [..."abcdefghijklmnopqrstuvwxyz"];
/** Text of these can be cut up in one way only. llama.cpp wants a token for a line break. */
export const TOKENS = [
  ...LETTERS,
  "Ċ",
  ...Array.from({ length: 293 }, (_, index) => `[${LETTERS.length + 1 + index}]`),
];
const uniform = seededUniform(3);
export const PROMPT = Array.from({ length: 128 }, () => Math.floor(uniform() * LETTERS.length));
/** Decoding starts from one token, and takes this many steps. */
export const STEPS = 32;
export const CHECKED_PROMPT = PROMPT.slice(0, 8);
export const CHECKED_TOKENS = 8;
/** Lets a peer's threads stop spinning. */
const PAUSE_MILLISECONDS = 100;

export const textOf = (ids: readonly number[]): string => ids.map((id) => TOKENS[id]).join("");
export const idsOf = (text: string): number[] =>
  (text.replaceAll("\n", "Ċ").match(/\[\d+]|./g) ?? []).map((token) => TOKENS.indexOf(token));

export interface Contender {
  readonly name: string;
  /** The file whose values its own are nearest to. */
  readonly file: string;
  /** Its greedy tokens after `CHECKED_PROMPT`. */
  continuation(): Promise<number[]>;
  /** These give tokens a second. */
  decode(): Promise<number>;
  prompt(): Promise<number>;
  fourStreams?(): Promise<number>;
}

export type Rates = Record<"decode" | "prompt" | "fourStreams", number>;

export async function ours(
  threads: number,
  folder: string,
  format: string,
  activations: "auto" | "int8",
): Promise<Contender> {
  const file = `${format}.gguf`;
  const model: Model = await loadModel(await createEngine({ threads }), folder + file, { activations });
  return {
    name: `${format}, "${activations}"`,
    file,
    continuation: () => greedyTokens(model, CHECKED_PROMPT, CHECKED_TOKENS),
    decode: () => tokensPerSecond(model, [[0]], STEPS),
    prompt: async () => PROMPT.length / (await secondsToFirstToken(model, PROMPT)),
    fourStreams: () => tokensPerSecond(model, [[0], [1], [2], [3]], STEPS),
  };
}

/**
 * Each of its tokens must be among the likeliest ten of 320 in binary32. Random weights make near ties, and Q4_0's
 * values are not quite those of any file that we read.
 */
async function check({ name, file, continuation }: Contender, folder: string): Promise<void> {
  const tokens = await continuation();
  const engine = await createEngine();
  const model = await loadModel(engine, folder + file, { activations: "f32", kvCache: "f32" });
  const logits = await model.logits([...CHECKED_PROMPT, ...tokens]);
  engine.dispose();
  const ranks = tokens.map((token, index) => {
    const start = (CHECKED_PROMPT.length - 1 + index) * TOKENS.length;
    return logits.subarray(start, start + TOKENS.length).filter((logit) => logit > logits[start + token]).length;
  });
  if (ranks.length !== CHECKED_TOKENS || Math.max(...ranks) >= 10)
    throw new Error(`${name} chose tokens of the ranks ${ranks}`);
}

/** Medians, with the contenders taking turns. The check is also a warm-up, and a quick contender has another. */
export async function race(
  contenders: readonly Contender[],
  folder: string,
  rounds: number,
): Promise<Record<string, Rates>> {
  for (const contender of contenders) await check(contender, folder);
  const results = Object.fromEntries(contenders.map(({ name }) => [name, {} as Rates]));
  for (const task of ["decode", "fourStreams", "prompt"] as const) {
    const runners = contenders.filter((contender) => contender[task]);
    const rates = runners.map((): number[] => []);
    for (let round = 0; round <= rounds; round++) {
      for (const [index, contender] of runners.entries()) {
        // A turn of over ten seconds evens out noise by itself, and is taken just twice.
        if (rates[index].length === 2 && task === "prompt" && PROMPT.length / rates[index][0] > 10) continue;
        await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLISECONDS));
        rates[index].push(await (contender[task] as () => Promise<number>)());
      }
    }
    for (const [index, { name }] of runners.entries()) results[name][task] = median(rates[index].slice(1));
  }
  return results;
}
