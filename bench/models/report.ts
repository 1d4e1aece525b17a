// The tables of docs/benchmarks.md. Results are by thread count.

import { renderTable } from "../../dist/cli/table.js";
import type { LargeResult } from "./gpt-oss.ts";
import type { StepResult } from "./steps.ts";
import type { Rates } from "./workload.ts";

/** By host, and then by contender. */
export type Races = Record<string, Record<string, Rates>>;

/** Where several contenders' names begin with `peer`, the fastest counts. */
const GOALS: [host: string, ours: string, peer: string, decode: number, prompt?: number][] = [
  ["Chromium", 'mxfp4, "int8"', "wllama 2.3.1, Q4_0", 3, 5],
  ["Chromium", 'mxfp4, "auto"', "wllama 2.3.1, Q4_0", 2, 3],
  ["Chromium", 'mxfp4, "auto"', "wllama 3.13.0", 8, 12],
  ["Node 24", 'mxfp4, "int8"', "node-llama-cpp, mxfp4", 1],
  ["Node 24", 'nvfp4, "int8"', "node-llama-cpp, nvfp4", 1.4, 2.5],
];

const percent = (share: number): string => `${(100 * share).toFixed(0)}%`;
const giga = (bytes: number): string => (bytes / 1e9).toFixed(1);

export function raceTables(races: Map<number, Races>): Record<string, string> {
  const counts = [...races.keys()].join(" / ");
  const each = (cell: (race: Races) => string): string => [...races.values()].map(cell).join(" / ");
  const [first] = races.values();
  const rates = Object.entries(first).flatMap(([host, contenders]) =>
    Object.entries(contenders).map(([name, { fourStreams }]) => [
      `${host}: ${name}`,
      each((race) => race[host][name].decode.toFixed(1)),
      each((race) => race[host][name].prompt.toFixed(1)),
      fourStreams ? each((race) => `${(race[host][name].fourStreams / race[host][name].decode).toFixed(2)}×`) : "",
    ]),
  );
  const ratios = GOALS.filter(([host]) => host in first).map(([host, ours, peer, ...goals]) => [
    `${ours} over ${peer}`,
    ...(["decode", "prompt"] as const).flatMap((task, index) => [
      each((race) => {
        const peers = Object.entries(race[host]).filter(([name]) => name.startsWith(peer));
        return (race[host][ours][task] / Math.max(...peers.map(([, rates]) => rates[task]))).toFixed(2);
      }),
      String(goals[index] ?? ""),
    ]),
  ]);
  return {
    ratios: renderTable([`On ${counts} threads`, "Decode", "Goal", "Prompt", "Goal"], ratios),
    rates: renderTable([`Tokens a second, on ${counts} threads`, "Decode", "Prompt", "Four streams over one"], rates),
  };
}

export function stepTable(results: Map<number, StepResult[]>): string {
  const all = [...results.values()];
  const rows = all[0].map(({ activations, context }, index) => [
    `"${activations}"`,
    String(context),
    all.map((each) => each[index].tokensPerSecond.toFixed(0)).join(" / "),
    all.map((each) => percent(each[index].shareOutside)).join(" / "),
  ]);
  return renderTable(
    [`On ${[...results.keys()].join(" / ")} threads`, "Context", "Tokens a second", "Outside matmul"],
    rows,
  );
}

export function largeTable(results: Map<number, LargeResult[]>): string {
  const rows = [...results].flatMap(([threads, each]) =>
    each.map(({ activations, loadSeconds, peakBytes, promptRate, tokensPerSecond, bytesPerToken, bandwidth }) => [
      `"${activations}"`,
      String(threads),
      `${loadSeconds.toFixed(0)} s`,
      `${giga(peakBytes)} GB`,
      promptRate.toFixed(1),
      tokensPerSecond.toFixed(2),
      `${giga(tokensPerSecond * bytesPerToken)} of ${bandwidth.toFixed(1)}`,
      percent((tokensPerSecond * bytesPerToken) / 1e9 / bandwidth),
    ]),
  );
  return renderTable(
    ["Activations", "Threads", "Load", "Peak memory", "Prompt tokens/s", "Decode tokens/s", "Read, GB/s", "Share"],
    rows,
  );
}
