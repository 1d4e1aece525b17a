// Nothing is lost: the commands `quantize` and `inspect`, and what a conversion does to the disk.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test, vi } from "vitest";
import { convertCheckpoint } from "../../src/checkpoint/index.ts";
import { copyOf, edited, engine, fixture, newPath, readAll, saved } from "./support.ts";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const run = (...args) => spawnSync(process.execPath, [MAIN, ...args], { encoding: "utf8" });
const convert = (source, path, options) => convertCheckpoint(engine, source, path, { format: "mxfp4", ...options });
const LLAMA = fixture("model-llama");
const slow = saved({
  "a.weight": { dtype: "BF16", shape: [8192, 8192], data: new Uint16Array(2 ** 26).map((_, i) => 0x3c00 + (i % 401)) },
});

describe.each(["out", "out.gguf"])("to %s", (name) => {
  const contentsOf = (path) => readFileSync(name === "out" ? join(path, "model.safetensors") : path);

  test("what exists is replaced only with force, and only by a whole result", async () => {
    const path = newPath(name);
    await convert(LLAMA, path);
    const before = contentsOf(path);
    await expect(convert(LLAMA, path, { format: "nvfp4" })).rejects.toThrow("exists. Replace it with --force");
    const controller = new AbortController();
    const onProgress = (share) => share === 1 && controller.abort();
    await expect(
      convert(LLAMA, path, { format: "nvfp4", force: true, signal: controller.signal, onProgress }),
    ).rejects.toThrow("aborted");
    expect(contentsOf(path).equals(before)).toBe(true);
    await convert(LLAMA, path, { format: "nvfp4", force: true });
    expect(Object.values(await readAll(path)).map(({ format }) => format)).toContain("nvfp4");
    expect(readdirSync(dirname(path))).toEqual([name]);
  });

  test("of two conversions at once, only one succeeds", async () => {
    const path = newPath(name);
    const outcomes = await Promise.allSettled([convert(LLAMA, path), convert(LLAMA, path)]);
    expect(outcomes.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
  });

  test.each(["SIGINT", "SIGKILL"])("after %s there is no output, and the next run leaves no litter", async (signal) => {
    const path = newPath(name);
    const child = spawn(process.execPath, [MAIN, "quantize", slow, "-o", path, "--format", "nvfp4"]);
    await vi.waitUntil(() => readdirSync(dirname(path)).length > 0, { timeout: 30_000, interval: 2 });
    child.kill(signal);
    expect(await once(child, "exit")).toEqual(signal === "SIGINT" ? [130, null] : [null, "SIGKILL"]);
    expect([existsSync(path), readdirSync(dirname(path)).length]).toEqual([false, signal === "SIGINT" ? 0 : 1]);
    await convert(LLAMA, path);
    expect(readdirSync(dirname(path))).toEqual([name]);
  });

  test("a write that fails leaves nothing", () => {
    const path = newPath(name);
    const limited = ["-c", 'trap "" XFSZ; ulimit -f 20; exec "$@"', "sh", process.execPath, MAIN];
    const { status, stderr } = spawnSync("sh", [...limited, "quantize", LLAMA, "-o", path, "--format", "mxfp4"], {
      encoding: "utf8",
    });
    expect([status, stderr]).toEqual([1, expect.stringMatching(/^error: .* could not be written: .*\n$/)]);
    expect(readdirSync(dirname(path))).toEqual([]);
  });
});

test("the input is never replaced, under any of its names", async () => {
  const [folder, ggufFile] = [copyOf("model-llama"), join(copyOf("gguf-container"), "model.gguf")];
  const [link, twin] = [newPath(), newPath("twin.gguf")];
  symlinkSync(folder, link);
  linkSync(ggufFile, twin);
  for (const [source, path] of [
    [folder, folder],
    [join(folder, "model.safetensors"), `${folder}/.`],
    [folder, link],
    [link, folder],
    [ggufFile, ggufFile],
    [ggufFile, twin],
  ])
    await expect(convert(source, path, { force: true })).rejects.toThrow("is the input");
  await expect(convert(folder, join(folder, "config.json"), { force: true, layout: "gguf" })).rejects.toThrow(
    "is the input",
  );
  await expect(convert(folder, dirname(folder), { force: true })).rejects.toThrow(
    "is not a checkpoint and will not be replaced",
  );
});

test("force removes an earlier checkpoint's files, and no others", async () => {
  const path = newPath();
  mkdirSync(path, { mode: 0o700 });
  for (const name of ["notes.txt", "model-00001-of-00009.safetensors", "lora.safetensors", "config.json"])
    writeFileSync(join(path, name), "mine");
  await convert(LLAMA, path, { force: true });
  expect(readdirSync(path)).toEqual(["config.json", "lora.safetensors", "model.safetensors", "notes.txt"]);
  expect(readFileSync(join(path, "config.json"), "utf8")).toContain("quantization_config");
  expect(statSync(path).mode & 0o777).toBe(0o700);
});

test("quantize ends with sizes and the worst errors", () => {
  const { stdout, status } = run(
    "quantize",
    LLAMA,
    "-o",
    newPath("a/b"),
    "--format",
    "NVFP4",
    "--keep",
    "layers.0",
    "--keep",
    "down_proj",
  );
  expect(status).toBe(0);
  expect(stdout).toMatch(
    /\(layout compressed-tensors\): [\d.]+ kB, from 183.0 kB\nTensors: 6 converted to nvfp4; 15 unchanged in bf16/,
  );
  expect(stdout.match(/_proj.weight +\| +8\.\d\d% \|/g)).toHaveLength(5);
  const json = JSON.parse(
    run(
      "quantize",
      LLAMA,
      "-o",
      newPath(),
      "--format",
      "fp8-e4m3",
      "--layout",
      "deepseek",
      "--no-keep-defaults",
      "--json",
    ).stdout,
  );
  expect(json.tensors.find(({ name }) => name === "lm_head.weight")).toMatchObject({
    format: "fp8-e4m3",
    block: [128, 128],
  });
});

test("inspect lists every tensor and its faults, with names as text", async () => {
  const P = "model.layers.0.mlp";
  const folder = await edited("modelopt-nvfp4", (tensors) => {
    tensors[`${P}.up_proj.weight_scale`].data[5] = 0x7f;
    tensors["\x1b[2J\x9b"] = tensors[`${P}.down_proj.weight_scale_2`];
    delete tensors[`${P}.down_proj.weight_scale_2`];
  });
  const { stdout, status } = run("inspect", folder);
  expect(status).toBe(0);
  expect(stdout).toMatch(/gate_proj.weight +\| +128 x 64 \| +nvfp4 \| +4.6 kB/);
  expect(stdout).toMatch(/Faults: 2\n.*down_proj.weight" is missing its scale.*\n.*up_proj.weight" has 1 NaN scale/);
  const json = run("inspect", folder, "--json", "--headers-only").stdout;
  expect(
    JSON.parse(json)
      .tensors.map(({ fault }) => fault)
      .filter(Boolean),
  ).toHaveLength(1);
  expect((stdout + json).replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
});

test.each([
  [["inspect", "missing"], "missing: no such file"],
  [["quantize", LLAMA, "--format", "mxfp4"], "--output"],
  [["quantize", LLAMA, "-o", "/dev/null/x", "--format", "mxfp4"], "cannot be written"],
  [["quantize", LLAMA, "-o", "x.gguf", "--format", "hif4"], "format for the layout gguf"],
])("%j fails in one line", (args, message) => {
  const { stdout, stderr, status } = run(...args);
  expect([stdout, status, stderr.trimEnd().split("\n")]).toEqual(["", 1, [expect.stringContaining(message)]]);
});
