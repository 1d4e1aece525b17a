// Writes src/runtime/generated.ts: the kernels' interface, both binaries and the worker, ready to be embedded.
// With --names the binaries keep their function names, for profilers.

import { mkdirSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { translateAbi } from "./abi.ts";
import { type Build, buildKernels, sharedFlagOffset } from "./kernels.ts";

async function embed(build: Build): Promise<string> {
  const binary = await buildKernels("assembly/index.ts", build, process.argv.includes("--names"));
  writeFileSync(`build/wasm/${build}.wasm`, binary);
  return JSON.stringify({ sharedFlag: sharedFlagOffset(binary), base64: Buffer.from(binary).toString("base64") });
}

mkdirSync("build/wasm", { recursive: true });
const worker = buildSync({ entryPoints: ["src/runtime/worker.ts"], bundle: true, minify: true, write: false });

writeFileSync(
  "src/runtime/generated.ts",
  `// Written by build/build.ts from assembly/ and worker.ts.
${translateAbi("assembly/abi.ts")}
export const WORKER_SOURCE: string = ${JSON.stringify(worker.outputFiles[0].text)};
export const BINARIES: Record<"plain" | "relaxed", { sharedFlag: number; base64: string }> = {
  plain: ${await embed("plain")},
  relaxed: ${await embed("relaxed")},
};
`,
);
