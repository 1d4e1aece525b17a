import { afterAll } from "vitest";
import { startEngine } from "../../src/core/create.ts";
import { TUNINGS } from "../../src/runtime/tuning.ts";

export const hasRelaxedSimd = Number.parseInt(process.versions.node, 10) >= 22;

/** A CPU gets one tuning, and one way with subnormals. Between them, these reach every kernel. */
const KERNEL_SETS = [
  { name: "plain", simd: "plain", quickSubnormals: true },
  { name: "relaxed, bytes", simd: "relaxed", tuning: TUNINGS.onlyBytes, quickSubnormals: false },
  { name: "relaxed, byte pairs", simd: "relaxed", tuning: TUNINGS.bytePairs, quickSubnormals: true },
].filter(({ simd }) => simd === "plain" || hasRelaxedSimd);

/** For each set of kernels that this Node can run, an engine for each thread count. */
export async function startEngines(...threadCounts) {
  const sets = [];
  for (const { name, simd, ...internals } of KERNEL_SETS) {
    const engines = await Promise.all(threadCounts.map((threads) => startEngine({ threads, simd }, internals)));
    sets.push({ name, engine: engines[0], engines });
  }
  afterAll(() => {
    for (const engine of sets.flatMap((set) => set.engines)) engine.dispose();
  });
  return sets;
}
