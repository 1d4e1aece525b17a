import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { loadModel } from "../../src/llm/index.ts";
import { engine, fixture, newPath } from "../checkpoint/support.ts";
import { chattyLlama, collect } from "./support.ts";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const CHATTY = chattyLlama();
const narrowfloat = (args, input) => spawnSync(process.execPath, [MAIN, ...args], { encoding: "utf8", input });

function saveText(content) {
  const path = newPath("text.txt");
  writeFileSync(path, content);
  return path;
}

test("run prints the library's answer, with control characters escaped", async () => {
  using model = await loadModel(engine, CHATTY, { format: "nvfp4" });
  const answer = async (seed) =>
    (await collect(model.generate([{ role: "user", content: "hi" }], { temperature: 9, seed, maxTokens: 60 }))).join(
      "",
    );
  let seed = 0;
  while (!(await answer(seed)).includes("\x1b")) seed++;
  const flags = ["--format", "NVFP4", "--temperature", "9", "--seed", String(seed), "--max-tokens", "60"];
  const { stdout, stderr } = narrowfloat(["run", CHATTY, "-p", "hi", ...flags]);
  expect(stdout).toBe(`${(await answer(seed)).replaceAll("\x1b", "\\u001b")}\n`);
  expect(stderr).toMatch(/^\[prompt of \d+ tokens, first token in /);
});

test("a chat takes a turn from each line, and reuses its cache", () => {
  const { stdout } = narrowfloat(
    ["run", CHATTY, "--max-tokens", "2", "--system", "be brief", "--json"],
    "\ufeffhi\r\n\r\nagain",
  );
  const [first, second, ...rest] = stdout
    .trimEnd()
    .split("\n")
    .map((text) => JSON.parse(text));
  expect([first.cachedTokens, first.finish, rest]).toEqual([0, "maxTokens", []]);
  expect(second.cachedTokens).toBeGreaterThanOrEqual(first.promptTokens);
});

test("eval's quality is that of the logits, whatever way the text is saved", async () => {
  const text = "the cat sat.\nthe dog ran to the cat.\n".repeat(3);
  const path = saveText(`\ufeff${text.replaceAll("\n", "\r\n")}`);
  const { results, tokens } = JSON.parse(
    narrowfloat(["eval", CHATTY, "--formats", "q8_0,W4A4", "--text", path, "--json"]).stdout,
  );
  using reference = await loadModel(engine, CHATTY);
  using narrow = await loadModel(engine, CHATTY, { format: "nvfp4", activations: "nvfp4" });
  const ids = reference.tokenize(text);
  const distributions = async (model) => {
    const weights = [...(await model.logits(ids.slice(0, -1)))].map(Math.exp);
    const rows = ids.slice(1).map((_, row) => weights.slice(128 * row, 128 * row + 128));
    return rows.map((row) => row.map((weight) => weight / row.reduce((a, b) => a + b)));
  };
  const [p, q] = [await distributions(reference), await distributions(narrow)];
  const mean = (of) => p.reduce((sum, _, row) => sum + of(row), 0) / p.length;
  const best = (row) => row.indexOf(Math.max(...row));
  expect([tokens, results[0].klDivergence, results[0].topAgreement]).toEqual([ids.length - 1, 0, 1]);
  expect(results[1].klDivergence).toBeLessThan(results[2].klDivergence / 50);
  expect(results[2]).toMatchObject({
    format: "nvfp4",
    activations: "nvfp4",
    weightBytes: narrow.info.weightBytes,
    perplexity: expect.closeTo(Math.exp(mean((row) => -Math.log(q[row][ids[row + 1]]))), 5),
    klDivergence: expect.closeTo(
      mean((row) => p[row].reduce((sum, share, id) => sum + share * Math.log(share / q[row][id]), 0)),
      8,
    ),
    topAgreement: mean((row) => best(p[row]) === best(q[row])),
  });
});

test("eval prints a row for each format, and says when it cut the text", () => {
  const { stdout } = narrowfloat([
    "eval",
    CHATTY,
    "--formats",
    "mxfp4:int8",
    "--keep",
    "mlp",
    "--text",
    saveText("abc".repeat(999)),
    "--max-tokens",
    "600",
  ]);
  expect(stdout).toMatch(/\| as stored \| +auto \|.*\| 0\.0000 \| 100\.0% \|\n\| mxfp4 +\| +int8 \|/);
  expect(stdout).toMatch(/over 600 tokens.*Only the start of the text/s);
});

test.each([
  [["run", fixture("model-llama"), "-p", "hi"], "has no tokenizer.json"],
  [["run", CHATTY, "-p", "a".repeat(5000)], "the model's context holds 4096"],
  [["run", CHATTY, "--temperature", "hot"], "It must be a number"],
  [["run", CHATTY, "--raw", "--system", "a"], "--system needs the chat template"],
  [["eval", CHATTY, "--formats", "mxfp4:int4"], '"int4" is not one'],
  [["eval", CHATTY, "--formats", "nvfp4", "--scale", "floor"], "--scale floor is not a rule of nvfp4"],
  [["eval", CHATTY, "--text", saveText("a")], "at least two tokens"],
  [["eval", CHATTY, "--text", saveText(Buffer.from("\ufeffabc", "utf16le"))], "cannot be read as UTF-8"],
])("a failure is one line (%#)", (args, message) => {
  const { status, stdout, stderr } = narrowfloat(args);
  expect([status, stdout, stderr]).toEqual([1, "", expect.stringMatching(/^error: .*\n$/)]);
  expect(stderr).toContain(message);
});
