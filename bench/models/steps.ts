// Where the time of a step goes, in a real model.

import { matmulShare, randomPrompt, tokensPerSecond } from "../../dist/bench/models.js";
import { median } from "../../dist/bench/statistics.js";
import { createEngine } from "../../dist/index.js";
import { loadModel } from "../../dist/llm/index.js";

const SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";
const CONTEXTS = [512, 4096];
const TOKENS = 32;

export interface StepResult {
  readonly activations: string;
  readonly context: number;
  readonly tokensPerSecond: number;
  readonly shareOutside: number;
}

export default async function measure({ threads, rounds }: { threads: number; rounds: number }): Promise<StepResult[]> {
  const engine = await createEngine({ threads });
  const results: StepResult[] = [];
  for (const activations of ["auto", "int8"] as const) {
    const model = await loadModel(engine, SMOL, { format: "mxfp4", activations });
    for (const context of CONTEXTS) {
      const prompt = randomPrompt(model, context, 1);
      const [rates, shares]: number[][] = [[], []];
      for (let round = 0; round < rounds; round++) {
        rates.push(await tokensPerSecond(model, [prompt], TOKENS));
        shares.push(1 - (await matmulShare(model, prompt, TOKENS)));
      }
      results.push({ activations, context, tokensPerSecond: median(rates), shareOutside: median(shares) });
    }
    model.dispose();
  }
  return results;
}
