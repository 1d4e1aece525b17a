// From logits to the next token.

import type { Sampling } from "../checkpoint/models/advice.ts";
import { writeChoices } from "../runtime/generated.ts";
import type { Steps } from "../runtime/steps.ts";
import type { Floats, Workspace } from "./workspace.ts";

/** The last two fields of `Choices` in assembly/llm/abi.ts. */
const [TO_BEST, TO_TOTAL] = [writeChoices.bytes - 8, writeChoices.bytes - 4];
/** Sharper than this, every token but the best has a weight of 0, and the kernel's product could overflow. */
const MOST_SHARPNESS = 2 ** 60;

/** The likeliest tokens in order, and at least those that the limits let through. Sorting them all would be slow. */
function shortlist(weights: Float32Array, total: number, { topK, topP }: Sampling): number[] {
  for (let floor = 2 ** -8; ; floor = floor ** 1.5) {
    const ids: number[] = [];
    let sum = 0;
    for (let id = 0; id < weights.length; id++) {
      if (weights[id] <= floor) continue;
      ids.push(id);
      sum += weights[id];
    }
    const isEnough = topK > 0 ? ids.length >= topK : sum >= topP * total;
    if (isEnough || floor < 2 ** -50) return ids.sort((a, b) => weights[b] - weights[a]);
  }
}

/** The index at which the running sum of weights reaches `target`, or the last with any weight. */
function reach(weights: Float32Array, target: number): number {
  let last = 0;
  for (let index = 0, sum = 0; index < weights.length && sum < target; index++) {
    if (weights[index] === 0) continue;
    sum += weights[index];
    last = index;
  }
  return last;
}

const sumOf = (weights: Float32Array): number => weights.reduce((sum, weight) => sum + weight, 0);

/** `draw` is uniform in (0, 1). */
export function drawToken(weights: Float32Array, total: number, sampling: Sampling, draw: number): number {
  const { topK, topP } = sampling;
  if (topK === 0 && topP === 1) return reach(weights, draw * total);
  const ids = shortlist(weights, total, sampling).slice(0, topK || undefined);
  const sorted = Float32Array.from(ids, (id) => weights[id]);
  const kept = sorted.subarray(0, 1 + reach(sorted, topP * (topK > 0 ? sumOf(sorted) : total)));
  return ids[reach(kept, draw * sumOf(kept))];
}

/** Undefined if a logit is not finite. */
export function* chooseToken(
  space: Workspace,
  logits: Floats,
  sampling: Sampling,
  draw: number,
): Steps<number | undefined> {
  const { home: arena } = space;
  const isGreedy = sampling.temperature === 0;
  const weights = space.floats(1, isGreedy ? 0 : logits.columns);
  const record = space.frame.put(writeChoices, {
    logits: logits.address,
    count: logits.columns,
    sharpness: Math.min(MOST_SHARPNESS, isGreedy ? 0 : 1 / sampling.temperature),
    weights: weights.address,
    best: 0,
    total: 0,
  });
  yield { arena, kernel: "weighChoices", record, tiles: 1, work: logits.columns, share: 0 };
  const total = arena.floats[(record + TO_TOTAL) / 4];
  if (Number.isNaN(total)) return undefined;
  return isGreedy ? arena.words[(record + TO_BEST) / 4] : drawToken(space.view(weights), total, sampling, draw);
}
