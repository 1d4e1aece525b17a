import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sabotagedWorker } from "../support/sabotage.ts";

const FAULTS = {
  throws: 'throw new Error("sabotage")',
  hangs: "sleep(Infinity)",
  exits: "process.exit()",
};

/** Writes workers for `workerUrl` to `folder`/workers. */
export function writeFaultyWorkers(folder) {
  const real = readFileSync(join(folder, "node_modules/narrowfloat/dist/worker.js"), "utf8");
  const scripts = {
    ...Object.fromEntries(Object.entries(FAULTS).map(([name, fault]) => [name, sabotagedWorker(real, fault)])),
    stale: real.replace(/narrowfloat-[0-9a-f]+/, "narrowfloat-0"),
    broken: "<!doctype html>",
  };
  mkdirSync(join(folder, "workers"), { recursive: true });
  for (const [name, script] of Object.entries(scripts)) writeFileSync(join(folder, `workers/${name}.js`), script);
}
