import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { FORMATS_PAGE, withTables } from "../build/docs.ts";

test("the tables of formats and elements are those of the records (npm run docs)", () => {
  const page = readFileSync(FORMATS_PAGE, "utf8");
  const emptied = page.replace(/(-->\n\n)(\|.*\n)+/g, "$1|\n");
  expect(emptied).not.toBe(page);
  expect(withTables(emptied)).toBe(page);
});

test("the example in training.md prints what it says", () => {
  const [, example] = readFileSync(new URL("../docs/training.md", import.meta.url), "utf8").match(/```js\n(.*?)```/s);
  const printed = execFileSync(process.execPath, ["--input-type=module"], { input: example, encoding: "utf8" });
  expect(printed.trim()).toBe(example.match(/console\.log.*\/\/ (.*)/)[1]);
});
