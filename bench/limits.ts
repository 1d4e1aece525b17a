// This machine's limits, as WebAssembly sees them, with every thread running assembly/limits.ts at once.

import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { buildKernels } from "../build/kernels.ts";

/** Reading in GB/s, and multiply-adds in G/s for operands of each width. */
export interface Limits {
  readonly read: number;
  readonly f32: number;
  readonly int16: number;
  readonly int8: number;
}

const PROBES = ["read", "floats", "shorts", "bytes", "bytePairs"] as const;
const ROUNDS = 7;

/** Runs in each worker, from its source text. */
function serveProbes(): void {
  const { parentPort, workerData } = process.getBuiltinModule("node:worker_threads");
  const [zeros, start, bytes] = [2 ** 15, 2 ** 16, 2 ** 29];
  const memory = new WebAssembly.Memory({ initial: (start + bytes) / 65536, maximum: 65536 });
  const probes = new WebAssembly.Instance(workerData, { env: { memory } }).exports as Record<string, CallableFunction>;
  new Uint8Array(memory.buffer).fill(1, start);
  parentPort?.on("message", (name: string) => {
    const began = performance.now();
    let work = 0;
    while (performance.now() - began < 100) {
      work += name === "read" ? (probes.read(start, bytes) ?? bytes) : probes[name](zeros, 100_000);
    }
    parentPort.postMessage(work / (performance.now() - began) / 1e6);
  });
}

/** The best of several rounds, since other work on the machine can only lower a limit. */
export async function measureLimits(simd: "plain" | "relaxed", threads: number): Promise<Limits> {
  const workerData = await WebAssembly.compile(new Uint8Array(await buildKernels("assembly/limits.ts", simd)));
  const workers = Array.from({ length: threads }, () => new Worker(`(${serveProbes})()`, { eval: true, workerData }));
  const best = { read: 0, floats: 0, shorts: 0, bytes: 0, bytePairs: 0 };
  for (let round = 0; round < ROUNDS; round++) {
    for (const name of PROBES) {
      for (const worker of workers) worker.postMessage(name);
      const rates = await Promise.all(workers.map((worker) => once(worker, "message")));
      best[name] = Math.max(
        best[name],
        rates.reduce((sum, [rate]) => sum + rate, 0),
      );
    }
  }
  await Promise.all(workers.map((worker) => worker.terminate()));
  return {
    read: best.read,
    f32: best.floats,
    int16: best.shorts,
    int8: Math.max(best.shorts, best.bytes, best.bytePairs),
  };
}
