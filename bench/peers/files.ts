import { cpSync, writeFileSync } from "node:fs";

/** The folder with the scripts and binaries that the peers load by path. */
export const PEER_FILES: URL = new URL("../out/peers/", import.meta.url);

export function copyPeerFiles(): void {
  const ort = ["mjs", "wasm"].map((type) => `ort-wasm-simd-threaded.${type}`);
  const copy = (from: string, to: string): void =>
    cpSync(new URL(`../node_modules/${from}`, import.meta.url), new URL(to, PEER_FILES), { recursive: true });
  copy("@litertjs/core/wasm", ".");
  for (const file of ort) copy(`onnxruntime-web/dist/${file}`, file);
  for (const build of ["single-thread", "multi-thread"]) copy(`wllama2/esm/${build}`, `wllama2/${build}`);
  copy("@wllama/wllama/esm/wasm", "wllama");
  copy("@wllama/wllama-compat/wasm", "wllama-compat");
  // LiteRT.js's scripts must load as CommonJS.
  writeFileSync(new URL("package.json", PEER_FILES), '{ "type": "commonjs" }');
}
