// npm run bench:runtimes: inside.ts in each runtime, once for each thread count, as the peers fix theirs when they load.

import { readFileSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { Command, Option } from "commander";
import { buildSync } from "esbuild";
import { replaceTables } from "../../build/tables.ts";
import { listOf, parseCount } from "../../dist/cli/options.js";
import { HOSTS } from "../../test/hosts/hosts.ts";
import { runIn } from "../../test/hosts/launch.ts";
import { copyPeerFiles } from "../peers/files.ts";
import type { Request } from "./inside.ts";
import { chartOf, type RuntimeResult, tablesOf } from "./report.ts";

const RUNTIMES = ["node20", "node24", "deno", "bun", "chromium", "firefox"] as const;
const OUT = join(import.meta.dirname, "../out");
const DOCS = join(import.meta.dirname, "../../docs");

const options = new Command("npm run bench:runtimes --")
  .addOption(
    new Option("--runtimes <names...>", "the docs are written only if all run").choices(RUNTIMES).default(RUNTIMES),
  )
  .option("--threads <list>", "thread counts", listOf(parseCount), [1, 2])
  .option("--rounds <count>", "turns that each contender takes", parseCount, 9)
  .parse()
  .opts<{ runtimes: (typeof RUNTIMES)[number][]; threads: number[]; rounds: number }>();

async function measure(id: (typeof RUNTIMES)[number]): Promise<RuntimeResult> {
  const host = HOSTS[id];
  buildSync({
    entryPoints: [join(import.meta.dirname, "inside.ts")],
    outfile: join(OUT, "inside.js"),
    absWorkingDir: import.meta.dirname,
    bundle: true,
    format: "esm",
    target: "es2022",
    ...(host.isBrowser ? { alias: { "onnxruntime-web": "onnxruntime-web/wasm" } } : { external: ["onnxruntime-web"] }),
  });
  const run = (request: Omit<Request, "rounds">) => {
    console.error(`${host.name}: ${request.threads ? `threads ${request.threads}` : "steadiness"}`);
    return runIn(host, OUT, "inside.js", { ...request, rounds: options.rounds });
  };
  const products = [];
  // LiteRT.js needs relaxed SIMD for threads.
  for (const threads of options.threads)
    products.push(await run({ threads, hasLiteRt: threads === 1 || host.hasRelaxedSimd }));
  return { products, steadiness: await run({}) };
}

copyPeerFiles();
const results: RuntimeResult[] = [];
for (const id of options.runtimes) results.push(await measure(id));

const tables = tablesOf(results);
console.log(Object.values(tables).join("\n\n"));
writeFileSync(join(OUT, "runtimes.json"), JSON.stringify({ cpu: cpus()[0].model, results }, null, 2));
if (results.length === RUNTIMES.length) {
  const page = join(DOCS, "benchmarks.md");
  writeFileSync(page, replaceTables(readFileSync(page, "utf8"), "bench:runtimes", tables));
  writeFileSync(join(DOCS, "runtimes.svg"), chartOf(results));
}
