import { afterAll } from "vitest";
import { startEngine } from "../../src/core/create.ts";
import { Arithmetic } from "../../src/runtime/generated.ts";

export const hasRelaxedSimd = Number.parseInt(process.versions.node, 10) >= 22;

/** A CPU picks one form of the byte dot product. Tests run both. */
const KERNEL_SETS = [
  { name: "plain", simd: "plain" },
  { name: "relaxed, bytes", simd: "relaxed", int8Arithmetic: Arithmetic.Bytes },
  { name: "relaxed, byte pairs", simd: "relaxed", int8Arithmetic: Arithmetic.BytePairs },
].filter(({ simd }) => simd === "plain" || hasRelaxedSimd);

/** For each set of kernels that this Node can run, an engine for each thread count. */
export async function startEngines(...threadCounts) {
  const sets = [];
  for (const { name, simd, int8Arithmetic } of KERNEL_SETS) {
    const engines = await Promise.all(
      threadCounts.map((threads) => startEngine({ threads, simd }, { int8Arithmetic })),
    );
    sets.push({ name, engine: engines[0], engines });
  }
  afterAll(() => {
    for (const engine of sets.flatMap((set) => set.engines)) engine.dispose();
  });
  return sets;
}
