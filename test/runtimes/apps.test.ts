// Apps that import the packed package, built as users build them, in real browsers.

import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { describe, expect, inject, test } from "vitest";
import { vite, webpack } from "../hosts/bundlers.ts";
import { HOSTS, installed } from "../hosts/hosts.ts";
import { ISOLATION, reporting, serve, visit } from "../hosts/launch.ts";

const { folder, tarball } = inject("app");
const DIST = join(folder, "node_modules/narrowfloat/dist");
const MODULE_SCRIPT = '<script type="module" src="./main.js"></script>';

/** Writes an app in a folder of its own, and returns that. `options` is source text. */
function writeApp(name, { options = "{}", html = MODULE_SCRIPT } = {}) {
  const root = join(folder, name);
  mkdirSync(root, { recursive: true });
  const source = `import { createEngine } from "narrowfloat";
    import { openCheckpoint } from "narrowfloat/checkpoint";
    import { loadModel } from "narrowfloat/llm";
    globalThis.loadModel = loadModel;
    async function main() {
      await (await openCheckpoint(new TextEncoder().encode("\\x02\\0\\0\\0\\0\\0\\0\\0{}"))).close();
      const engine = await createEngine({ threads: 2, ...${options} });
      const w = await engine.quantizeAsync(new Float32Array(2 ** 22).fill(0.75), { shape: [1024, 4096], format: "mxfp4" });
      const x = new Float32Array(8 * 4096).fill(2);
      const y = [...engine.matmul(x, w, { activations: "f32" }), ...(await engine.matmulAsync(x, w, { activations: "f32" }))];
      return { threads: engine.info.threads, notes: engine.info.notes, y: [...new Set(y)] };
    }
    ${reporting("main()")}`;
  writeFileSync(join(root, "main.js"), source);
  writeFileSync(join(root, "index.html"), `<!doctype html>${html}`);
  return root;
}

/** Bundles an app's main.js over itself. */
function esbuild(root) {
  const main = join(root, "main.js");
  buildSync({ entryPoints: [main], outfile: main, allowOverwrite: true, bundle: true, minify: true, format: "esm" });
  return root;
}

async function open(browser, root, headers = {}) {
  using server = await serve(root, { ...ISOLATION, ...headers });
  return await visit(browser, `${server.origin}/`);
}

const WORKING = { threads: 2, notes: [], y: [6144] };

test("publint is clean", () => {
  expect(execFileSync(installed(".bin/publint"), ["--strict", tarball], { encoding: "utf8" })).toContain("All good!");
});

test("the core is at most 250 KB gzipped, and imports no other package", () => {
  const options = { entryPoints: [join(DIST, "index.js")], bundle: true, format: "esm", write: false, metafile: true };
  const { outputFiles, metafile } = buildSync(options);
  expect(gzipSync(outputFiles[0].contents).length).toBeLessThanOrEqual(250_000);
  expect(Object.keys(metafile.inputs).filter((path) => !path.includes("narrowfloat/dist/"))).toEqual([]);
});

describe.each([HOSTS.chromium, HOSTS.firefox])("$name", (browser) => {
  test("Vite's build", async () => {
    const root = writeApp("vite");
    await vite.build({ root, logLevel: "error" });
    expect(await open(browser, join(root, "dist"))).toEqual(WORKING);
  });

  test("Vite's dev server", async () => {
    const options = {
      root: writeApp("vite-dev"),
      logLevel: "error",
      server: { host: "127.0.0.1", headers: ISOLATION },
    };
    const server = await (await vite.createServer(options)).listen();
    await using _ = { [Symbol.asyncDispose]: () => server.close() };
    expect(await visit(browser, server.resolvedUrls.local[0])).toEqual(WORKING);
  });

  test.each(["production", "development"])("webpack for %s", async (mode) => {
    const root = writeApp(`webpack-${mode}`, { html: '<script src="dist/main.js"></script>' });
    const stats = await promisify(webpack)({
      mode,
      context: root,
      entry: "./main.js",
      output: { path: join(root, "dist") },
    });
    expect(stats.toJson().errors).toEqual([]);
    expect(await open(browser, root)).toEqual(WORKING);
  });

  test("esbuild", async () => {
    expect(await open(browser, esbuild(writeApp("esbuild")))).toEqual(WORKING);
  });

  test("no bundler", async () => {
    const imports = JSON.stringify({
      imports: {
        narrowfloat: "./narrowfloat/index.js",
        "narrowfloat/checkpoint": "./narrowfloat/checkpoint/index.js",
        "narrowfloat/llm": "./narrowfloat/llm/index.js",
        "@huggingface/jinja": "./huggingface/jinja/dist/index.js",
        "@huggingface/tokenizers": "./huggingface/tokenizers/dist/tokenizers.mjs",
      },
    });
    const root = writeApp("bare", {
      html: `<script type="importmap">${imports}</script>${MODULE_SCRIPT}`,
    });
    cpSync(DIST, join(root, "narrowfloat"), { recursive: true });
    cpSync(join(folder, "node_modules/@huggingface"), join(root, "huggingface"), { recursive: true });
    expect(await open(browser, root)).toEqual(WORKING);
  });

  describe("under a content security policy", () => {
    const policy = (scripts) => ({
      "Content-Security-Policy": `default-src 'self'; connect-src http://127.0.0.1:*; ${scripts}`,
    });
    const STRICT = policy("script-src 'self' 'wasm-unsafe-eval'");

    test("the docs' example has threads", async () => {
      const docs = readFileSync(new URL("../../docs/runtimes.md", import.meta.url), "utf8");
      const root = writeApp("policy", { options: "{ module, workerUrl }" });
      const [setUp] = docs.match(/^import \w+ from "narrowfloat\/.*?\nconst module = .*?$/ms);
      writeFileSync(join(root, "main.js"), `${setUp}\n${readFileSync(join(root, "main.js"))}`);
      await vite.build({ root, logLevel: "error" });
      expect(await open(browser, join(root, "dist"), STRICT)).toEqual(WORKING);
    });

    test("without workerUrl, a note says what to do", async () => {
      const notes = [expect.stringContaining("worker-src blob:")];
      expect(await open(browser, esbuild(writeApp("no-blob")), STRICT)).toEqual({ ...WORKING, threads: 1, notes });
    });

    test("without WebAssembly, the error says what to do", async () => {
      const opening = open(browser, esbuild(writeApp("no-wasm")), policy("script-src 'self'"));
      await expect(opening).rejects.toThrow(/could not be compiled.*'wasm-unsafe-eval'/);
    });
  });
});
