import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { gaussian } from "../../src/core/random.ts";
import { createLinear } from "../../src/train/index.ts";
import { engine, newPath, readAll, saved } from "../checkpoint/support.ts";
import { relativeGap } from "../llm/support.ts";

test("a step of fp8-hybrid is that of PyTorch's float8 casts and autograd", async () => {
  const [m, n, k] = [96, 200, 136];
  const [input, weights, outputGradient] = [
    gaussian(m * k, 1),
    gaussian(n * k, 2, 0.02),
    gaussian(m * n, 3, 1e-5).map((value, at) => value * 2 ** -(at % 30)),
  ];
  const tensor = (data, ...shape) => ({ dtype: "F32", shape, data });
  const folder = saved({
    input: tensor(input, m, k),
    weights: tensor(weights, n, k),
    outputGradient: tensor(outputGradient, m, n),
  });
  const out = newPath("theirs.safetensors");
  execFileSync(join(import.meta.dirname, ".python/bin/python"), [
    join(import.meta.dirname, "fp8_step.py"),
    join(folder, "model.safetensors"),
    out,
  ]);
  const theirs = await readAll(out);
  const layer = createLinear(engine, weights, { shape: [n, k], recipe: "fp8-hybrid" });
  const gaps = [
    relativeGap(layer.output(input), theirs.output.data),
    relativeGap(layer.inputGradient(outputGradient), theirs.inputGradient.data),
    relativeGap(layer.weightGradient(outputGradient, input), theirs.weightGradient.data),
  ];
  expect(Math.max(...gaps)).toBeLessThan(1e-6);
});
