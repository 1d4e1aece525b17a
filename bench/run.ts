// One run: every measurement for one Node and one thread count. main.ts starts it, with the threads, rounds and suites as arguments.

import type { Cell } from "../dist/bench/cell.js";
import { type Limits, measureLimits } from "../dist/bench/limits.js";
import { createEngine } from "../dist/index.js";
import { scoreConversions } from "./conversions.ts";
import { measureFormats, scoreFormats, scoreSubnormals } from "./formats.ts";
import { measureFp4 } from "./fp4.ts";
import { type Score, scoreFp4 } from "./goals.ts";
import { scoreSmallJobs } from "./small-jobs.ts";
import { scoreStartUp } from "./start-up.ts";

export interface Run {
  readonly node: string;
  readonly simd: string;
  readonly threads: number;
  readonly limits: Limits;
  /** The cells of each suite of products. */
  readonly tables: readonly (readonly Cell[])[];
  readonly scores: readonly Score[];
}

const [threads, rounds] = process.argv.slice(2, 4).map(Number);
const suites = process.argv.slice(4);
const report = (text: string): void => void process.send?.(text);

const scores = await scoreStartUp(threads);
const engine = await createEngine({ threads });
const { simd } = engine.info;
report("limits");
const limits = measureLimits(engine, 3 * rounds);
engine.dispose();
const tables: Cell[][] = [];
if (suites.includes("conversions") && threads === 1) scores.push(...(await scoreConversions(rounds, report)));
if (suites.includes("fp4")) {
  if (threads === 1) scores.push(...(await scoreSmallJobs(rounds)));
  const cells = await measureFp4(threads, rounds, simd === "relaxed", report);
  scores.push(...cells.flatMap((cell) => scoreFp4(cell, limits, threads)));
  tables.push(cells);
}
if (suites.includes("formats")) {
  const cells = await measureFormats(threads, rounds, simd === "relaxed", report);
  scores.push(...cells.flatMap((cell) => scoreFormats(cell, limits, simd === "relaxed")));
  tables.push(cells);
  report("subnormals");
  if (threads === 1) scores.push(...(await scoreSubnormals(rounds)));
}

const run: Run = { node: process.version, simd, threads, limits, tables, scores };
// The peers' threads would keep the process alive.
process.send?.(run, () => process.exit(0));
