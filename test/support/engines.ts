import { afterAll } from "vitest";
import { startEngine } from "../../src/core/create.ts";
import { TUNINGS } from "../../src/runtime/tuning.ts";

export const hasRelaxedSimd = Number.parseInt(process.versions.node, 10) >= 22;

/** A CPU gets one tuning. Between them, these reach every kernel. */
const KERNEL_SETS = [
  { name: "plain", simd: "plain" },
  { name: "relaxed, bytes", simd: "relaxed", tuning: TUNINGS.onlyBytes },
  { name: "relaxed, byte pairs", simd: "relaxed", tuning: TUNINGS.bytePairs },
].filter(({ simd }) => simd === "plain" || hasRelaxedSimd);

/** For each set of kernels that this Node can run, an engine for each thread count. */
export async function startEngines(...threadCounts) {
  const sets = [];
  for (const { name, simd, tuning } of KERNEL_SETS) {
    const engines = await Promise.all(threadCounts.map((threads) => startEngine({ threads, simd }, { tuning })));
    sets.push({ name, engine: engines[0], engines });
  }
  afterAll(() => {
    for (const engine of sets.flatMap((set) => set.engines)) engine.dispose();
  });
  return sets;
}
