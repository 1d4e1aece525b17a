import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, expect, test } from "vitest";
import { FORMAT_NAMES } from "../src/formats/formats.ts";
import { RelativeError } from "../src/formats/relative-error.ts";
import * as reference from "./reference/index.ts";
import { fixturePath, readFixture } from "./support/fixtures.ts";
import { safetensorsOf } from "./support/safetensors.ts";

const MAIN = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "narrowfloat-"));
afterAll(() => rmSync(folder, { recursive: true }));

const compare = (...args) => spawnSync(process.execPath, [MAIN, "compare", ...args], { encoding: "utf8" });
const compareJson = (...args) => JSON.parse(compare(...args, "--json").stdout);

function save(fileName, tensors) {
  const named = Object.entries(tensors).map(([name, [dtype, shape, data]]) => [name, { dtype, shape, data }]);
  writeFileSync(join(folder, fileName), safetensorsOf(Object.fromEntries(named)));
  return join(folder, fileName);
}

test("the built-in sample shows the errors known for Gaussian data", () => {
  const { stdout, status } = compare();
  expect(status).toBe(0);
  expect(stdout).toMatch(/\| mxfp4 +\| +floor \| +4\.25 \| +11\.\d\d% \| +11\.\d\d% \|/);
  expect(stdout).toMatch(/\| nvfp4 +\| +absmax \| +4\.50 \| +9\.\d\d% \| +9\.\d\d% \|/);
});

test("a BF16 model has the weight error that the reference finds in its F32 twin", async () => {
  const matrices = Object.values(await readFixture("checkpoints/model-llama/expected.safetensors.gz")).filter(
    ({ shape }) => shape.length === 2,
  );
  const result = compareJson(fixturePath("checkpoints/model-llama/model.safetensors"));
  expect(result.matrices).toBe(matrices.length);
  expect(result.formats).toHaveLength(FORMAT_NAMES.length);
  for (const { format, weightError } of result.formats) {
    const error = new RelativeError();
    for (const { data, shape } of matrices)
      error.add(reference.dequantize(reference.quantize(data, shape[1], format)), data);
    expect(weightError).toBeCloseTo(error.value, 9);
  }
});

test("F16 and F32 are read, and what is left out is named, as text", () => {
  const path = save("mixed.safetensors", {
    half: ["F16", [1, 2], Uint16Array.of(0x4500, 0x3c00)],
    single: ["F32", [1, 2], Float32Array.of(0, 1)],
    "\x1b[2J\x9b": ["F32", [1, 2], Float32Array.of(Number.NaN, 1)],
    codes: ["U8", [2, 2], new Uint8Array(4)],
    filters: ["F32", [1, 1, 2], Float32Array.of(1, 1)],
    norm: ["F32", [2], Float32Array.of(1, 1)],
  });
  const { matrices, formats, notes } = compareJson(path, "--formats", "MXFP4");
  expect(matrices).toBe(2);
  // Only the 5 changes, to 4.
  expect(formats[0].weightError).toBeCloseTo(Math.sqrt(1 / 27), 9);
  expect(notes).toContain('Left out tensors of other shapes, 1 in all, such as "filters".');
  expect(notes).toContain("Left out 1 of 4 matrices, stored as U8.");
  expect(notes).toContain(String.raw`Left out "\u001b[2J\u009b", which holds NaN or infinity.`);
});

test("--scale and --block reach the formats that have them", () => {
  const model = [fixturePath("checkpoints/model-llama/model.safetensors"), "--formats", "nvfp4,fp8-e4m3"];
  const [usual, chosen] = [[], ["--scale", "search", "--block", "1X16"]].map(
    (flags) => compareJson(...model, ...flags).formats,
  );
  expect(chosen).toMatchObject([{ scale: "search" }, { scale: "absmax", block: [1, 16] }]);
  for (const index of [0, 1]) expect(chosen[index].weightError).toBeLessThan(0.95 * usual[index].weightError);
});

test.each(["gguf-moe-nvfp4", "ct-nvfp4-moe"])("%s, which is quantized already, loses nothing in f32", (name) => {
  const { values, formats, notes } = compareJson(fixturePath(`checkpoints/${name}`), "--formats", "f32");
  expect([values, formats[0].weightError]).toEqual([67_840, 0]);
  expect(notes[0]).toContain("has nvfp4 already");
});

test("a large file is sampled", () => {
  const { values, notes } = compareJson(
    fixturePath("checkpoints/model-llama/model.safetensors"),
    "--max-values",
    "20000",
    "--formats",
    "mxfp4",
  );
  expect(values).toBeLessThan(22_500);
  expect(notes[0]).toContain(`Sampled ${values.toLocaleString("en")} of`);
});

test.each([
  [[join(folder, "missing")], "no such file"],
  [[fixturePath(".")], "has no .safetensors or .gguf file"],
  [["/dev/null"], "is not a regular file"],
  [[MAIN], "is not a valid safetensors file"],
  [[fixturePath("checkpoints/safetensors-validity/truncated-data.safetensors")], "unfinished download"],
  [[fixturePath("checkpoints/safetensors-validity/no-tensors.safetensors")], "has no matrices that can be read"],
  [["--formats", "fp4"], '"fp4" is not one. The formats are mxfp4, nvfp4'],
  [["--formats", "bf16", "--scale", "search"], "--scale search is not a rule of bf16"],
  [["--formats", "mxfp4", "--block", "row"], "--block cannot be chosen for mxfp4"],
  [["--block", "128"], "such as 128x128"],
  [["--threads", "0"], "whole number"],
])("%j fails in one line", (args, message) => {
  const { stdout, stderr, status } = compare(...args);
  expect([stdout, status]).toEqual(["", 1]);
  expect(stderr.trimEnd().split("\n")).toEqual([expect.stringContaining(message)]);
});
