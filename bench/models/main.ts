// npm run bench:models. Each measurement has a process of its own. The random models stay in bench/out for the next run.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command, Option } from "commander";
import { buildSync } from "esbuild";
import { replaceTables } from "../../build/tables.ts";
import { listOf, parseCount } from "../../dist/cli/options.js";
import { createEngine } from "../../dist/index.js";
import { HOSTS } from "../../test/hosts/hosts.ts";
import { runIn } from "../../test/hosts/launch.ts";
import { copyPeerFiles } from "../peers/files.ts";
import { GPT_OSS_20B } from "./gpt-oss.ts";
import { writeRandomModel } from "./random-models.ts";
import { largeTable, raceTables, stepTable } from "./report.ts";
import { writeSyntheticLlamas } from "./synthetic-llama.ts";

const PARTS = ["chromium", "native", "steps", "gpt-oss"];
const OUT = join(import.meta.dirname, "../out");
const MODELS = join(OUT, "models/");
const PAGE = join(import.meta.dirname, "../../docs/benchmarks.md");

const { parts, threads, rounds, write } = new Command("npm run bench:models --")
  .addOption(
    new Option("--parts <names...>", "gpt-oss needs 14 GB of disk and 16 of memory").choices(PARTS).default(PARTS),
  )
  .option("--threads <list>", "thread counts", listOf(parseCount), [1, 2])
  .option("--rounds <count>", "turns that each contender takes", parseCount, 5)
  .option("--write", "put the tables in docs/benchmarks.md")
  .parse()
  .opts<{ parts: string[]; threads: number[]; rounds: number; write?: boolean }>();

/** Node 24 runs TypeScript as it is. */
function inNode(name: string, request: object) {
  console.error(`${name}: ${JSON.stringify(request)}`);
  return runIn(HOSTS.node24, OUT, `../models/${name}.ts`, { ...request, rounds });
}

function inChromium(threads: number) {
  console.error(`Chromium: threads ${threads}`);
  const [entryPoints, outfile] = [[join(import.meta.dirname, "in-chromium.ts")], join(OUT, "in-chromium.js")];
  buildSync({ entryPoints, outfile, bundle: true, format: "esm", target: "es2022", logLevel: "error" });
  return runIn(HOSTS.chromium, OUT, "in-chromium.js", { threads, rounds });
}

async function byThreads<Result>(measure: (threads: number) => Promise<Result>): Promise<Map<number, Result>> {
  const results = new Map<number, Result>();
  for (const count of threads) results.set(count, await measure(count));
  return results;
}

const engine = await createEngine();
const tables: Record<string, string> = {};
if (parts.includes("chromium") || parts.includes("native")) {
  copyPeerFiles();
  await writeSyntheticLlamas(engine, MODELS);
  const races = await byThreads(async (threads) => ({
    ...(parts.includes("chromium") && { Chromium: await inChromium(threads) }),
    ...(parts.includes("native") && { "Node 24": await inNode("in-node", { threads, folder: MODELS }) }),
  }));
  Object.assign(tables, raceTables(races));
}
if (parts.includes("steps")) tables.steps = stepTable(await byThreads((threads) => inNode("steps", { threads })));
if (parts.includes("gpt-oss")) {
  const folder = join(MODELS, "gpt-oss");
  writeRandomModel(engine, folder, { "config.json": GPT_OSS_20B });
  const measure = (threads: number, activations: string) => inNode("gpt-oss", { threads, folder, activations });
  tables.large = largeTable(
    await byThreads(async (threads) => [await measure(threads, "auto"), await measure(threads, "int8")]),
  );
}
console.log(Object.values(tables).join("\n\n"));
if (write) writeFileSync(PAGE, replaceTables(readFileSync(PAGE, "utf8"), "bench:models", tables));
