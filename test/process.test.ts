// What can only be seen from outside: each test runs the built package in a process of its own.

import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { hasRelaxedSimd } from "./support/engines.ts";

const ENTRY = new URL("../dist/index.js", import.meta.url).href;

/** Runs `body` as a module, and returns what it passes to `answer`. A process that does not exit fails the test. */
function run(body, ...flags) {
  const script = `
    const { createEngine } = await import(${JSON.stringify(ENTRY)});
    const { setTimeout: pause } = await import("node:timers/promises");
    const answer = (value) => console.log(JSON.stringify(value));
    const ones = (length) => new Float32Array(length).fill(1);
    const product = (engine, activations) => {
      const w = engine.quantize(ones(2 ** 20), { shape: [1024, 1024], format: "mxfp4" });
      return [...new Set(engine.matmul(ones(9 * 1024).fill(127), w, { activations }))];
    };
    ${body}`;
  return JSON.parse(
    execFileSync(process.execPath, [...flags, "--input-type=module", "-e", script], { timeout: 60_000 }),
  );
}

const RIGHT = [127 * 1024];

test("a script exits by itself without dispose", () => {
  const body = "const engine = await createEngine({ threads: 3 }); answer([engine.info.threads, product(engine)])";
  expect(run(body)).toEqual([3, RIGHT]);
});

test("idle workers sleep", () => {
  const busyShare = run(`
    product(await (globalThis.engine = createEngine({ threads: 3 })));
    await pause(1000);
    const before = process.cpuUsage();
    await pause(500);
    const { user, system } = process.cpuUsage(before);
    answer((user + system) / 500_000);`);
  expect(busyShare).toBeLessThan(0.1);
});

test("a forgotten tensor is freed, unless a view of it is kept", () => {
  const body = `
    const engine = await createEngine({ threads: 1 });
    const make = () => engine.quantize(ones(600), { shape: [2, 3, 100], format: "mxfp4" });
    const view = (() => (make(), make().at(1)))();
    for (let turn = 0; turn < 5; turn++) await pause(10, gc());
    answer([engine.info.bytesInUse / view.byteLength, view.dequantize()[0]]);`;
  expect(run(body, "--expose-gc")).toEqual([2, 1]);
});

test("the workers of a disposed or forgotten engine stop", () => {
  const body = `
    let running = 0;
    process.on("worker", (worker) => (running++, worker.on("exit", () => running--)));
    const kept = await createEngine({ threads: 2 });
    await (async () => void product(await createEngine({ threads: 3 })))();
    const started = running;
    kept.dispose();
    for (let turn = 0; running > 0 && turn < 500; turn++) await pause(10, gc());
    answer([started, running]);`;
  expect(run(body, "--expose-gc")).toEqual([3, 0]);
});

test("an engine that may not start workers runs on one thread, and says so", () => {
  const permission = process.allowedNodeEnvironmentFlags.has("--permission")
    ? "--permission"
    : "--experimental-permission";
  const body = "const engine = await createEngine({ threads: 2 }); answer([engine.info, product(engine)])";
  const [info, values] = run(body, permission, "--allow-fs-read=*", "--no-warnings");
  expect(info.threads).toBe(1);
  expect(info.notes.join()).toContain("a worker did not start");
  expect(values).toEqual(RIGHT);
});

// With these flags V8 accepts relaxed SIMD, and miscompiles one of its dot products until the code is hot.
test.runIf(process.arch === "x64")("an engine with faulty relaxed SIMD still gives right answers", () => {
  const flag = hasRelaxedSimd ? "--no-enable-avx" : "--experimental-wasm-relaxed-simd";
  const body = `const engine = await createEngine({ threads: 1 }); answer([engine.info.simd, product(engine), product(engine, "int8")])`;
  expect(run(body, flag)).toEqual([hasRelaxedSimd ? "relaxed" : "plain", RIGHT, RIGHT]);
});

test("the build is chosen by what the runtime can do", () => {
  const { simd, notes } = run("answer((await createEngine()).info)");
  expect([simd, notes.length]).toEqual(hasRelaxedSimd ? ["relaxed", 0] : ["plain", 1]);
});
