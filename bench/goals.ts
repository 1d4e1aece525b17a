// MXFP4's and NVFP4's speed goals, and how measurements compare with them.

import { type Cell, shareOfLimit } from "../dist/bench/cell.js";
import type { Limits } from "../dist/bench/limits.js";
import { ALONE, FP4_FORMATS } from "./fp4.ts";
import { PEERS, ROW_COUNTS } from "./workload.ts";

/** A ratio that should be at least its goal. */
export interface Score {
  readonly what: string;
  readonly ratio: number;
  readonly goal: number;
  /** Set if the goal is met another way. */
  readonly excuse?: string;
}

/** MXFP4's mode, the peer, and the ratio for each of `ROW_COUNTS`. */
const GOALS: [string, string, number[]][] = [
  ["int8", PEERS.liteRt, [1.8, 2, 2.4]],
  ["auto", PEERS.f32, [3, 2, 2.4]],
  ["auto", PEERS.liteRt, [1.1, 1, 1.25]],
  ["f32", PEERS.f32, [1.5, 1.2, 1.4]],
  ["bf16", PEERS.f32, [1.5, 1.2, 1.4]],
  ["w4a4", PEERS.liteRt, [1.44, 1.6, 1.92]],
  ["w4a4 stored", PEERS.liteRt, [1.44, 1.6, 1.92]],
];
const SHARE_OF_GOAL = { mxfp4: 1, nvfp4: 0.8 };
export const MEMORY_BOUND = 0.85;
const SCALING_PER_THREAD = 0.9;

export function scoreFp4(cell: Cell, limits: Limits, threads: number): Score[] {
  const { m, n, k, rates } = cell;
  const score = (name: string, other: string, against: string, goal: number): Score[] => {
    if (!(name in rates && other in rates)) return [];
    const mayBeExcused = m === 1 && (name.includes("int8") || other.endsWith(ALONE));
    const isMemoryBound = mayBeExcused && shareOfLimit(name, cell, limits) >= MEMORY_BOUND;
    const what = `${name} / ${against}, ${n} x ${k}, M = ${m}`;
    return [{ what, ratio: rates[name] / rates[other], goal, excuse: isMemoryBound ? "memory-bound" : undefined }];
  };
  return [
    ...FP4_FORMATS.flatMap((format) =>
      GOALS.flatMap(([mode, peer, goals]) =>
        score(`${format} ${mode}`, peer, peer, goals[ROW_COUNTS.indexOf(m)] * SHARE_OF_GOAL[format]),
      ),
    ),
    ...["mxfp4 int8", "mxfp4 auto"].flatMap((name) =>
      score(name, name + ALONE, "one thread", SCALING_PER_THREAD * threads),
    ),
  ];
}
