import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fixturePath } from "../support/fixtures.ts";
import { fixture } from "./support.ts";

const FILES = [
  ...["gguf-container", "gguf-container", "gguf-llama-nvfp4"].map((name) => fixture(name, "model.gguf")),
  ...["safetensors-dtypes", "deepseek-v4", "ct-mixed", "mlx-nvfp4", "swizzle-128x4"].map((name) =>
    fixture(name, "model.safetensors"),
  ),
  fixturePath("narrowfloat-1/mxfp6-e2m3.safetensors"),
];

test("each of 10,000 mutated headers loads or gives our own error, in bounded time and memory", () => {
  const args = ["--max-old-space-size=128", "--import", "tsx", join(import.meta.dirname, "fuzz.ts"), ...FILES];
  const { opened, refused, foreign, slowest, bytesInUse, peakBytes } = JSON.parse(execFileSync(process.execPath, args));
  expect(foreign).toEqual([]);
  expect([opened + refused, bytesInUse]).toEqual([10_000, 0]);
  expect(Math.min(opened, refused)).toBeGreaterThan(1500);
  // Seconds of CPU, which a busy machine does not lengthen.
  expect(slowest).toBeLessThan(1);
  expect(peakBytes).toBeLessThan(2 ** 29);
});
