// Files of several gigabytes. They are sparse, but the outputs take 8 GB of disk, so this is `npm run test:large`.

import { execFileSync } from "node:child_process";
import { closeSync, ftruncateSync, openSync, readdirSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { declare, planSafetensors } from "../../src/checkpoint/containers/safetensors.ts";
import { openCheckpoint } from "../../src/checkpoint/index.ts";
import { gaussian } from "../../src/core/random.ts";
import { engine, newPath } from "../checkpoint/support.ts";
import { expectSame } from "../support/assertions.ts";

const [N, K] = [65536, 8192];
const NAMES = ["embed_tokens", "a", "b", "c", "d", "z"].map((name) => `${name}.weight`);
const lastRow = engine.encode(gaussian(K, 1), "bf16");

/** Six matrices of 1 GiB, which are zero but for their last rows. */
const source = newPath("model.safetensors");
const { header, offsets, size } = planSafetensors(
  NAMES.map((name) => declare(name, "BF16", [N, K])),
  {},
);
const file = openSync(source, "w");
writeSync(file, header);
ftruncateSync(file, size);
for (const [{ byteLength }, offset] of offsets) writeSync(file, lastRow, 0, 2 * K, offset + byteLength - 2 * K);
closeSync(file);

async function lastRowOf(path) {
  await using checkpoint = await openCheckpoint(path);
  using tensor = await checkpoint.load(engine, "z.weight");
  return tensor.dequantize({ rows: [N - 1, N] });
}

test("a tensor beyond the 4 GiB mark loads", async () =>
  expectSame(await lastRowOf(source), engine.decode(lastRow, "bf16")));

test.each([
  ["nvfp4", "out", 2],
  ["mxfp4", "out.gguf"],
  ["bf16", "out", 4],
])("converting 6 GiB to %s in %s peaks under 1.5 GB", async (format, name, files) => {
  const path = newPath(name);
  const script = `
    import { createEngine } from "narrowfloat";
    import { convertCheckpoint } from "narrowfloat/checkpoint";
    await convertCheckpoint(await createEngine(), ...${JSON.stringify([source, path, { format }])});
    console.log(1024 * process.resourceUsage().maxRSS);`;
  const peakBytes = Number(
    execFileSync(process.execPath, ["--input-type=module", "-e", script], { cwd: join(import.meta.dirname, "../..") }),
  );
  console.log(`${format}: ${peakBytes} bytes`);
  expect(peakBytes).toBeLessThan(1.5e9);
  if (files) expect(readdirSync(path)).toHaveLength(files);
  using row = engine.quantize(lastRow, { shape: [K], format, scale: format === "bf16" ? undefined : "search" });
  const [got, want] = [await lastRowOf(path), row.dequantize()];
  expect(Math.max(...want.map((value, i) => Math.abs(got[i] - value)))).toBeLessThan(1e-6);
  rmSync(path, { recursive: true });
});
