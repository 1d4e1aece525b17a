// Writes src/runtime/generated.ts, with the kernels' interface, both binaries and the worker ready to be embedded, and the
// same binaries and worker as files in a new dist/. With --names the binaries keep their function names, for profilers.

import { createHash } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { translateAbi } from "./abi.ts";
import { type Build, buildKernels, sharedFlagOffset, standalone } from "./kernels.ts";

function bundleWorker(buildId: string): string {
  const define = { BUILD_ID: JSON.stringify(buildId) };
  const options = { entryPoints: ["src/runtime/worker.ts"], bundle: true, minify: true, target: "es2022", define };
  return buildSync({ ...options, write: false }).outputFiles[0].text;
}

function embed(binary: Uint8Array): string {
  return JSON.stringify({ sharedFlag: sharedFlagOffset(binary), base64: Buffer.from(binary).toString("base64") });
}

const keepNames = process.argv.includes("--names");
const binaries = { plain: await buildKernels("plain", keepNames), relaxed: await buildKernels("relaxed", keepNames) };
const hash = createHash("sha256").update(binaries.plain).update(binaries.relaxed).update(bundleWorker(""));
const buildId = `narrowfloat-${hash.digest("hex").slice(0, 16)}`;
const worker = bundleWorker(buildId);

writeFileSync(
  "src/runtime/generated.ts",
  `// Written by build/build.ts from assembly/ and worker.ts.
${["assembly/abi.ts", "assembly/llm/abi.ts"].map(translateAbi).join("\n")}
/** Tells this build's .wasm and worker files from those of any other. */
export const BUILD_ID: string = ${JSON.stringify(buildId)};
export const WORKER_SOURCE: string = ${JSON.stringify(worker)};
export const BINARIES: Record<"plain" | "relaxed", { sharedFlag: number; base64: string }> = {
  plain: ${embed(binaries.plain)},
  relaxed: ${embed(binaries.relaxed)},
};
`,
);

rmSync("dist", { recursive: true, force: true });
mkdirSync("dist/wasm", { recursive: true });
writeFileSync("dist/worker.js", worker);
for (const [build, binary] of Object.entries(binaries) as [Build, Uint8Array][]) {
  writeFileSync(`dist/wasm/${build}.wasm`, standalone(binary, buildId, build, false));
  writeFileSync(`dist/wasm/${build}-threads.wasm`, standalone(binary, buildId, build, true));
}
