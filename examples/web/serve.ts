// npm run demo: builds the page into a folder of static files, and serves that on loopback.

import { once } from "node:events";
import { cpSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { Command } from "commander";
import { build } from "esbuild";
import sirv from "sirv";
import { numberUpTo } from "../../src/cli/options.ts";

const ISOLATION = new Headers({
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
});
const here = (path: string): string => join(import.meta.dirname, path);
const OUT = here("out");

const { port, buildOnly } = new Command("npm run demo --")
  .option("--port <number>", "0 takes any that is free", numberUpTo(65535, true), 8173)
  .option("--build-only", "write examples/web/out, which any static host can serve, and exit")
  .parse()
  .opts<{ port: number; buildOnly?: boolean }>();

cpSync(here("public"), OUT, { recursive: true });
await build({
  entryPoints: { page: here("page/main.ts"), worker: here("worker/main.ts") },
  outdir: OUT,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
});

if (buildOnly) {
  console.log(`Wrote ${OUT}`);
} else {
  const serveFiles = sirv(OUT, { dev: true, setHeaders: (response) => response.setHeaders(ISOLATION) });
  const server = createServer(serveFiles).listen(port, "127.0.0.1");
  await once(server, "listening").catch(({ message }: Error) => {
    console.error(`${message}. Choose another port with: npm run demo -- --port N`);
    process.exit(1);
  });
  console.log(`Open http://127.0.0.1:${(server.address() as AddressInfo).port}/ (Ctrl-C stops it)`);
}
