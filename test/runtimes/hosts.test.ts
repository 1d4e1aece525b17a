// One suite in every runtime, against the packed package.

import { execFileSync } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { expect, inject, test } from "vitest";
import { HOSTS } from "../hosts/hosts.ts";
import { runIn } from "../hosts/launch.ts";
import { chattyLlama, largestGap } from "../llm/support.ts";
import { fixturePath, readFixture } from "../support/fixtures.ts";
import { writeFaultyWorkers } from "./faulty-workers.ts";

const { folder } = inject("app");
cpSync(fixturePath("conformance"), join(folder, "conformance"), { recursive: true });
cpSync(fixturePath("checkpoints"), join(folder, "checkpoints"), { recursive: true });
cpSync(chattyLlama(), join(folder, "chatty"), { recursive: true });
writeFaultyWorkers(folder);
buildSync({
  entryPoints: [join(import.meta.dirname, "suite/main.ts")],
  outfile: join(folder, "suite.js"),
  bundle: true,
  format: "esm",
  target: "es2022",
});

const RUNS = Object.values(HOSTS).flatMap((host) => [
  { host, how: "cold", isEnduring: !host.isEmulated },
  { host, how: "optimized", isOptimized: true },
  ...(host.isBrowser
    ? [
        { host, how: "cold, in a worker", isInWorker: true },
        { host, how: "optimized, in a worker", isInWorker: true, isOptimized: true },
        { host, how: "not isolated", headers: {} },
      ]
    : []),
]);

let firstHash = "";

test.each(RUNS)("$host.name: $how", async ({ host, isEnduring, ...options }) => {
  const { info, passed, failed, hash } = await runIn(host, folder, "suite.js", { isEnduring }, options);
  expect(failed).toEqual([]);
  expect(passed.length).toBeGreaterThanOrEqual(19);
  expect([info.simd, info.threads]).toEqual([host.hasRelaxedSimd ? "relaxed" : "plain", options.headers ? 1 : 2]);
  firstHash ||= hash;
  expect(hash).toBe(firstHash);
});

test.each([HOSTS.node24, HOSTS.deno, HOSTS.bun])("narrowfloat bench names and measures $name", (host) => {
  const [[program, ...args], env] = host.command("node_modules/narrowfloat/dist/cli/main.js", {});
  const flags = ["bench", "--formats", "mxfp4", "--shapes", "512x512", "--rows", "4", "--threads", "2", "--json"];
  const output = execFileSync(program, [...args, ...flags], { cwd: folder, env: { ...process.env, ...env } });
  const { runtime, runs } = JSON.parse(output);
  expect(runtime).toContain(host.name);
  expect(runs).toMatchObject([{ simd: "relaxed", threads: 2, measurements: { length: 2 } }]);
});

/** Runs a file of suite/ that imports the package by name. */
function runByName(host, name, argument, options) {
  const contents = readFileSync(join(import.meta.dirname, `suite/${name}.ts`), "utf8");
  const packages = host.isBrowser ? "bundle" : "external";
  buildSync({
    stdin: { contents, resolveDir: folder },
    outfile: join(folder, `${name}.js`),
    bundle: true,
    format: "esm",
    packages,
  });
  return runIn(host, folder, `${name}.js`, argument, options);
}

test.each(Object.values(HOSTS))("checkpoints open in $name", async (host) => {
  const manifest = JSON.parse(readFileSync(fixturePath("checkpoints/manifest.json"), "utf8"));
  const [sharded, gguf] = [manifest["deepseek-v3-fp8"].digests, manifest["gguf-gpt-oss"].digests];
  const answer = await runByName(host, "checkpoints", null);
  expect(answer).toEqual({ sharded, gguf, blob: gguf, ...(!host.isBrowser && { converted: gguf }) });
});

let firstAnswers = null;

test.each(RUNS.filter(({ isOptimized }) => !isOptimized))(
  "models run in $host.name: $how",
  async ({ host, ...options }) => {
    const { input_ids: ids, logits: want } = await readFixture("checkpoints/model-gpt-oss/logits.safetensors.gz");
    const { logits, answers } = await runByName(host, "models", [...ids.data], options);
    expect(largestGap(logits, want.data)).toBeLessThan(1e-4);
    firstAnswers ??= answers;
    expect(answers).toEqual(firstAnswers);
    expect(answers[0]).not.toBe(answers[1]);
  },
);
