// Everything that the page computes. It starts a worker for each purpose, and cancels a job by ending its worker.

import { expose } from "comlink";
import { createEngine, type EngineInfo } from "narrowfloat";
import { openCheckpoint } from "narrowfloat/checkpoint";
import { type Comparison, compare } from "../../../dist/bench/compare.js";
import { checkpointMatrices, sampleMatrices } from "../../../dist/bench/matrices.js";
import type { BenchReport, OnProgress, ThreadsPlan } from "../../../dist/bench/plan.js";
import { measureOnThreads } from "../../../dist/bench/products.js";
import { FORMAT_NAMES } from "../../../dist/formats/formats.js";
import { answer, load, stop } from "./chat.ts";
import { encodeNumber, quantizeBlock } from "./numbers.ts";

async function describeEngine(): Promise<EngineInfo> {
  using engine = await createEngine();
  // The engine's own object is live, and would tell of a disposed engine.
  return { ...engine.info };
}

/** With no files, it takes the built-in sample. */
async function compareFormats(
  files: readonly File[],
  name: string,
  maxValues: number,
  onProgress: OnProgress,
): Promise<Comparison> {
  const engine = await createEngine();
  const set = files.length
    ? checkpointMatrices(engine, await openCheckpoint(files), name, maxValues)
    : sampleMatrices();
  return compare(engine, set, { formats: FORMAT_NAMES, activations: "auto", onProgress });
}

function measure(plan: ThreadsPlan, onProgress: OnProgress): Promise<BenchReport> {
  return measureOnThreads({ ...plan, onProgress });
}

const tasks = { describeEngine, encodeNumber, quantizeBlock, compareFormats, measure, load, answer, stop };
export type Tasks = typeof tasks;
expose(tasks);
