// That `narrowfloat bench` measures and reports what it is asked to. No speed is asserted.

import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { measureCell } from "../src/bench/cell.ts";
import { packOurs } from "../src/bench/ours.ts";
import { gaussian } from "../src/core/random.ts";
import { createEngine } from "../src/index.ts";

const MAIN = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const bench = (...args) => spawnSync(process.execPath, [MAIN, "bench", ...args], { encoding: "utf8" });
const SMALL = ["--formats", "MXFP4, bf16", "--shapes", "70x100,1x1", "--rows", "1,3", "--rounds", "1"];

test("the JSON has every cell, with its rate, bandwidth and share of a limit", () => {
  const { runtime, runs } = JSON.parse(bench(...SMALL, "--threads", "1,2", "--json").stdout);
  expect(runtime).toBe(`Node ${process.versions.node}`);
  expect(runs.map(({ threads, measurements }) => [threads, measurements.length])).toEqual([
    [1, 12],
    [2, 12],
  ]);
  const [{ limits, measurements }] = runs;
  expect(measurements.slice(0, 6).map(({ contender, m, limit }) => `${contender} ${m} ${limit}`)).toEqual([
    "mxfp4 auto 1 read",
    "mxfp4 int8 1 read",
    "mxfp4 auto 3 int16",
    "mxfp4 int8 3 int8",
    "bf16 auto 1 read",
    "bf16 auto 3 f32",
  ]);
  for (const { limit, shareOfLimit, weightBytesPerSecond, multiplyAddsPerSecond } of measurements) {
    const measured = limit === "read" ? weightBytesPerSecond : multiplyAddsPerSecond;
    expect((shareOfLimit * limits[limit]) / measured).toBeCloseTo(1);
  }
});

test("the table has a row for each format and mode", () => {
  const { stdout, status } = bench(...SMALL, "--threads", "1", "--activations", "f32,nvfp4");
  expect(status).toBe(0);
  expect(stdout.match(/^\| (mxfp4|bf16) (f32|nvfp4) +(\| +[\d.]+ G +[\d.]+ GB\/s +\d+% ){2}\|$/gm)).toHaveLength(8);
});

test.each([
  [["--shapes", "4096"], "such as 4096x4096"],
  [["--shapes", "99999x99999"], "too large"],
  [["--rows", "0"], "1 or more"],
  [["--threads", "1,300"], "--threads must be an integer from 1 to 256, got 300"],
  [["--activations", "int4"], "The modes are auto, f32"],
])("%j is refused in one line", (args, message) => {
  const { stdout, stderr, status } = bench(...args);
  expect([stdout, status, stderr.trim().split("\n").length]).toEqual(["", 1, 1]);
  expect(stderr).toContain(message);
});

test("a wrong result is not timed", async () => {
  using engine = await createEngine({ threads: 1 });
  const matrix = { values: gaussian(256 * 64, 1), n: 256, k: 64 };
  const inMode = packOurs(engine, engine.quantize(matrix.values, { shape: [256, 64], format: "mxfp4" }));
  const cheat = inMode("auto", (x, w) => engine.matmul(x, w, { activations: "int8" }));
  await expect(measureCell(new Map([["the cheat", cheat]]), matrix, 2, 1)).rejects.toThrow("the cheat is wrong");
});
