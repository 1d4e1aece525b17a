import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { createEngine } from "../../dist/index.js";
import { readCorpus } from "../../examples/train/corpus.ts";
import { ByteModel } from "../../examples/train/model.ts";
import { newPath } from "../checkpoint/support.ts";

const MAIN = fileURLToPath(new URL("../../examples/train/main.ts", import.meta.url));
const train = (...args) => spawnSync(process.execPath, ["--import", "tsx", MAIN, ...args], { encoding: "utf8" });

function saveText(content) {
  const path = newPath("text.txt");
  writeFileSync(path, content);
  return path;
}

test("the model's gradients match finite differences", async () => {
  using engine = await createEngine();
  const [model, { text, heldOut }] = [new ByteModel(engine, "f32", "f32", 1), readCorpus()];
  const positions = heldOut.slice(0, 16);
  model.loss(text, positions, 4);
  for (const { values, gradient } of model.parameters) {
    const [before, norm] = [values.slice(), Math.sqrt(gradient.reduce((sum, each) => sum + each * each, 0))];
    const [above, below] = [1e-3, -1e-3].map((distance) => {
      values.set(before.map((value, at) => value + (distance * gradient[at]) / norm));
      return model.loss(text, positions);
    });
    values.set(before);
    expect((4 * (above - below)) / 2e-3 / norm).toBeCloseTo(1, 1);
  }
});

test("a short run beats the bigram model, and charts each recipe", () => {
  const chart = newPath("chart.svg");
  const { stdout } = train("--recipes", "f32,FP16,fp8-block", "--steps", "150", "-o", chart);
  const [f32, ...others] = [...stdout.matchAll(/^\| \S+ +\| +(\d\.\d+) /gm)].map(([, loss]) => Number(loss));
  expect(f32).toBeLessThan(Number(/bigram model's loss is (\d\.\d+)/.exec(stdout)[1]));
  expect(others.map((loss) => Math.abs(loss / f32 - 1) < 0.02)).toEqual([true, true]);
  expect(readFileSync(chart, "utf8")).toMatch(new RegExp(`^<svg.*>fp8-block<.*>${others[1].toFixed(4)}<`, "s"));
});

test("a BOM and CRLF change nothing", () => {
  const text = "naïve text\n".repeat(600);
  expect(readCorpus(saveText(`\ufeff${text.replaceAll("\n", "\r\n")}`)).text).toEqual(Buffer.from(text));
});

test.each([
  [[saveText("short")], "at least 5120 are needed"],
  [["--recipes", "fp4"], '"fp4" is not one'],
  [["-o", saveText("<svg>my logo</svg>")], "is not one of these charts"],
])("a failure is one line (%#)", (args, message) => {
  const { status, stderr } = train(...args);
  expect([status, stderr]).toEqual([1, expect.stringMatching(/^error: .*\n$/)]);
  expect(stderr).toContain(message);
});
