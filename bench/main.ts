// npm run bench: one process for each Node and thread count, as the peers fix their threads when they load.

import { fork } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Command, Option } from "commander";
import { shareOfLimit } from "../dist/bench/cell.js";
import { counted } from "../dist/core/counted.js";
import { renderTable } from "../src/cli/table.ts";
import { installed } from "../test/hosts/hosts.ts";
import { copyPeerFiles } from "./peers/files.ts";
import type { Run } from "./run.ts";

const SUITES = ["fp4", "formats", "conversions"];

const options = new Command("npm run bench --")
  .addOption(new Option("--node <versions...>").choices(["24", "20"]).default(["24", "20"]))
  .option("--threads <counts...>", "thread counts", ["1", "2"])
  .addOption(new Option("--suites <names...>").choices(SUITES).default(SUITES))
  .option("--rounds <count>", "turns that each contender takes", "13")
  .option("--json <file>", "also write every figure to this file")
  .parse()
  .opts();

async function startRun(node: string, threads: string): Promise<Run> {
  const execPath = installed(`node${node}/bin/node`);
  const child = fork(join(import.meta.dirname, "run.ts"), [threads, options.rounds, ...options.suites], {
    execPath,
    execArgv: ["--import", "tsx"],
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  let run: Run | undefined;
  child.on("message", (message: string | Run) => {
    if (typeof message === "string") console.error(`Node ${node}, threads ${threads}: ${message}`);
    else run = message;
  });
  // LiteRT.js logs a great deal, so this is shown only on failure.
  const [log] = await Promise.all([text(child.stderr ?? process.stdin), once(child, "close")]);
  if (!run) throw new Error(`the run failed:\n${log}`);
  return run;
}

function titleOf({ node, threads }: Run): string {
  return `Node ${Number.parseInt(node.slice(1), 10)}, ${counted(threads, "thread")}`;
}

function printRates(run: Run): void {
  const { tables, limits, simd } = run;
  const [read, int8, int16, f32] = [limits.read, limits.int8, limits.int16, limits.f32].map((rate) => rate.toFixed(1));
  console.log(
    `\n${titleOf(run)}, ${simd} SIMD. Reads ${read} GB/s. Peaks: int8 ${int8} G, int16 ${int16} G, f32 ${f32} G.`,
  );
  console.log("G multiply-adds a second (share of read bandwidth for M = 1, of the peak otherwise)");
  for (const cells of tables) {
    const rows = Object.keys(cells[0].rates).map((name) => [
      name,
      ...cells.map(
        (cell) => `${cell.rates[name].toFixed(1)} (${(100 * shareOfLimit(name, cell, limits)).toFixed(0)}%)`,
      ),
    ]);
    console.log(renderTable(["", ...cells.map(({ m, n, k }) => `${n}x${k} M=${m}`)], rows), "\n");
  }
}

function printScores(runs: readonly Run[]): void {
  const scores = runs.flatMap((run) =>
    run.scores.map((score) => ({ ...score, what: `${titleOf(run)}: ${score.what}` })),
  );
  scores.sort((a, b) => a.ratio / a.goal - b.ratio / b.goal);
  const rows = scores.map(({ what, ratio, goal, excuse = "MISSED" }) => [
    what,
    ratio.toFixed(2),
    goal.toFixed(2),
    ratio >= goal ? "met" : excuse,
  ]);
  console.log(`\nRatios, the furthest from its goal first\n${renderTable(["", "ratio", "goal", ""], rows)}`);
}

console.log(`${cpus()[0].model}, ${cpus().length} cores`);
copyPeerFiles();
const runs: Run[] = [];
for (const node of options.node) {
  for (const threads of options.threads) {
    runs.push(await startRun(node, threads));
    printRates(runs[runs.length - 1]);
  }
}
printScores(runs);
if (options.json) writeFileSync(options.json, JSON.stringify(runs, null, 2));
