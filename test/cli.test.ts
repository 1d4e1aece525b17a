import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, expect, test } from "vitest";
import { RelativeError } from "../src/bench/statistics.ts";
import { openFile } from "../src/checkpoint/file.ts";
import { listSafetensors } from "../src/checkpoint/safetensors.ts";
import { FORMAT_NAMES } from "../src/formats/formats.ts";
import * as reference from "./reference/index.ts";
import { fixturePath, readFixture } from "./support/fixtures.ts";

const MAIN = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "narrowfloat-"));
afterAll(() => rmSync(folder, { recursive: true }));

const compare = (...args) => spawnSync(process.execPath, [MAIN, "compare", ...args], { encoding: "utf8" });
const compareJson = (...args) => JSON.parse(compare(...args, "--json").stdout);

/** The header is left unpadded, so the data is unaligned. */
function save(fileName, tensors) {
  let end = 0;
  const entries = Object.entries(tensors).map(([name, [dtype, shape, data]]) => {
    end += data.byteLength;
    return [name, { dtype, shape, data_offsets: [end - data.byteLength, end] }];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const pieces = [
    BigUint64Array.of(BigInt(header.length)),
    header,
    ...Object.values(tensors).map(([, , data]) => data),
  ];
  writeFileSync(
    join(folder, fileName),
    Buffer.concat(pieces.map((piece) => Buffer.from(piece.buffer, piece.byteOffset, piece.byteLength))),
  );
  return join(folder, fileName);
}

test("the built-in sample shows the errors known for Gaussian data", () => {
  const { stdout, status } = compare();
  expect(status).toBe(0);
  expect(stdout).toMatch(/\| mxfp4 +\| +floor \| +4\.25 \| +11\.\d\d% \| +11\.\d\d% \|/);
  expect(stdout).toMatch(/\| nvfp4 +\| +absmax \| +4\.50 \| +9\.\d\d% \| +9\.\d\d% \|/);
});

test("a BF16 model has the weight error that the reference finds in its F32 twin", async () => {
  const matrices = Object.values(await readFixture("model-llama/expected.safetensors")).filter(
    ({ shape }) => shape.length === 2,
  );
  const result = compareJson(fixturePath("model-llama/model.safetensors"));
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
  const model = [fixturePath("model-llama/model.safetensors"), "--formats", "nvfp4,fp8-e4m3"];
  const [usual, chosen] = [[], ["--scale", "search", "--block", "1X16"]].map(
    (flags) => compareJson(...model, ...flags).formats,
  );
  expect(chosen).toMatchObject([{ scale: "search" }, { scale: "absmax", block: [1, 16] }]);
  for (const index of [0, 1]) expect(chosen[index].weightError).toBeLessThan(0.95 * usual[index].weightError);
});

test("a large file is sampled", () => {
  const { values, notes } = compareJson(
    fixturePath("model-llama/model.safetensors"),
    "--max-values",
    "20000",
    "--formats",
    "mxfp4",
  );
  expect(values).toBeLessThan(22_500);
  expect(notes[0]).toContain(`Sampled ${values} of`);
});

test.each([
  [[join(folder, "missing")], "no such file"],
  [[folder], "is a folder"],
  [["/dev/null"], "is not a regular file"],
  [[MAIN], "is not a valid safetensors file"],
  [[fixturePath("safetensors-validity/truncated-data.safetensors")], "unfinished download"],
  [[fixturePath("safetensors-validity/no-tensors.safetensors")], "has no F32, F16 or BF16 matrices"],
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

const verdicts = JSON.parse(readFileSync(fixturePath("safetensors-validity/verdicts.json"), "utf8"));

test.each(Object.entries(verdicts))("the reference reader's verdict on %s is to %s", async (name, verdict) => {
  const file = await openFile(fixturePath(`safetensors-validity/${name}`));
  const listing = listSafetensors(file).finally(file.close);
  if (verdict === "accept") await expect(listing).resolves.toBeInstanceOf(Array);
  else await expect(listing).rejects.toThrow(`${name} is not a valid safetensors file`);
});
