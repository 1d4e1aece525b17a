// One run: every measurement for one Node and one thread count. main.ts starts it, with both as arguments.

import { createEngine } from "../dist/index.js";
import { type Score, scoreCell } from "./goals.ts";
import { type Limits, measureLimits } from "./limits.ts";
import { type Cell, measureProducts } from "./products.ts";
import { scoreSmallJobs } from "./small-jobs.ts";
import { scoreStartUp } from "./start-up.ts";

export interface Run {
  readonly node: string;
  readonly simd: string;
  readonly threads: number;
  readonly limits: Limits;
  readonly cells: readonly Cell[];
  readonly scores: readonly Score[];
}

const [threads, rounds] = process.argv.slice(2).map(Number);
const report = (text: string): void => void process.send?.(text);

const scores = await scoreStartUp(threads);
const { simd } = (await createEngine({ threads: 1 })).info;
report("limits");
const limits = await measureLimits(simd, threads);
if (threads === 1) {
  report("conversions and small products");
  scores.push(...(await scoreSmallJobs(rounds)));
}
const cells = await measureProducts(threads, rounds, simd === "relaxed", report);
scores.push(...cells.flatMap((cell) => scoreCell(cell, limits, threads)));

const run: Run = { node: process.version, simd, threads, limits, cells, scores };
// The peers' threads would keep the process alive.
process.send?.(run, () => process.exit(0));
