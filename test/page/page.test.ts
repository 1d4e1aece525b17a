// Every part of examples/web, in Chromium. No speed is asserted.

import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { gaussian } from "../../src/core/random.ts";
import { FORMAT_NAMES } from "../../src/formats/formats.ts";
import { loadModel } from "../../src/llm/index.ts";
import { engine, fixture, newPath } from "../checkpoint/support.ts";
import { serve } from "../hosts/launch.ts";
import { chattyLlama, collect } from "../llm/support.ts";
import * as reference from "../reference/index.ts";
import { DEMO_URL, drop, eventually, mockHub, openPage, PHONE, ROOT, tableOf } from "./support.ts";

const MARKUP = "<img src=x onerror=alert(1)>";
const press = (section, name) => section.getByRole("button", { name, exact: true }).click();
const textOf = (section, selector) => () => section.locator(selector).first().textContent();

async function say(chat, text) {
  await chat.getByLabel("Message").fill(text);
  await chat.getByLabel("Message").press("Enter");
}

test("npm run demo serves an isolated page on loopback, and nothing else", async () => {
  expect(new URL(DEMO_URL).hostname).toBe("127.0.0.1");
  expect((await fetch(`${DEMO_URL}..%2f..%2f..%2fpackage.json`)).status).toBe(404);
  const page = await openPage();
  expect(await page.evaluate("crossOriginIsolated")).toBe(true);
  const threads = Math.min(8, await page.evaluate("navigator.hardwareConcurrency"));
  expect(await page.locator("#engine").textContent()).toMatch(`Running with relaxed SIMD on ${threads} thread`);
});

test("it works in a subfolder of a host that sends no headers, and says what is off", async () => {
  using host = await serve(join(ROOT, "examples/web"), {});
  const page = await openPage({}, `${host.origin}/out/`);
  expect(await page.locator("#engine").textContent()).toMatch(/on 1 thread\..*Cross-Origin/);
  await eventually(async () => (await tableOf(page.locator("#rulers"))).e4m3?.[1]).toBe("3.25");
});

test("rulers: values on one axis, and a number's bits and error", async () => {
  const rulers = (await openPage()).locator("#rulers");
  const row = (type) => async () => (await tableOf(rulers))[type]?.slice(0, 3);
  const number = rulers.getByLabel("A number");
  await number.fill("-0.3");
  await eventually(row("e4m3")).toEqual(["1 0101 010", "-0.3125", "4.2%"]);
  expect(await row("e5m2")()).toEqual(["1 01101 01", "-0.3125", "4.2%"]);
  expect(await row("hif8")()).toEqual(["1 01 10 010", "-0.3125", "4.2%"]);
  await number.fill("1e3");
  await eventually(row("e4m3")).toEqual(["0 1111 110", "448", "too large"]);
  await number.fill("−1e−999");
  await eventually(row("e4m3")).toEqual(["1 0000 000", "-0", "too small"]);
  await number.fill("NaN");
  await eventually(row("e2m1")).toEqual(["", "", "has no NaN"]);
  await number.fill(MARKUP);
  await eventually(textOf(rulers, ".error")).toContain("Type a number");

  await number.fill("1");
  for (const type of ["e2m3", "e4m3", "e5m2", "hif8"]) await rulers.getByLabel(type, { exact: true }).uncheck();
  const marks = () =>
    rulers.locator(".whole [aria-label=tick] line").evaluateAll((all) => all.map((line) => line.x1.baseVal.value));
  await eventually(async () => (await marks()).length).toBe(7);
  // 0.5, 1, 2 and 4 are evenly spaced.
  const [half, one, , two, , four] = await marks();
  expect([two - one, four - two]).toEqual([expect.closeTo(one - half, 1), expect.closeTo(one - half, 1)]);
  await rulers.getByLabel("bf16").check();
  await eventually(row("bf16")).toEqual(["0 01111111 0000000", "1", "exact"]);
  await number.fill("16777217");
  await eventually(async () => (await row("bf16")())[1]).toBe("16777216");
  await rulers.getByLabel("e8m0").check();
  await number.fill("0");
  await eventually(async () => (await row("e8m0")())?.[2]).toBe("has no zero");
});

test("block view: an outlier costs what the reference says", async () => {
  const block = (await openPage()).locator("#block");
  const errorWith = (format, seed, outlier) => {
    const values = gaussian(32, seed);
    if (outlier) values[5] = outlier;
    const stored = reference.dequantize(reference.quantize(values, 32, format));
    const norm = (term) => Math.hypot(...[...values.keys()].filter((i) => i !== 5).map(term));
    return `${((100 * norm((i) => stored[i] - values[i])) / norm((i) => values[i])).toFixed(2)}%`;
  };
  const expectErrors = async (seed, outlier) => {
    for (const format of ["mxfp4", "nvfp4", "hif4"]) {
      const expected = [errorWith(format, seed), errorWith(format, seed, outlier)];
      await eventually(async () => (await tableOf(block))[format]?.slice(0, 2)).toEqual(expected);
    }
  };
  await expectErrors(1, 16);
  await block.getByRole("slider", { name: "Outlier" }).press("End");
  await expectErrors(1, 256);
  expect((await tableOf(block)).mxfp4[2]).toBe("31");
  await press(block, "New values");
  await expectErrors(2, 256);
  await block.getByRole("slider").press("Home");
  await expectErrors(2);
  expect(await block.locator("[aria-label=dot] circle").count()).toBe(3 * 32);
});

test("compare: a dropped folder gives the command's errors, and a chart", async () => {
  const compare = (await openPage()).locator("#compare");
  const folder = chattyLlama();
  mkdirSync(join(folder, "original"));
  writeFileSync(join(folder, "original/config.json"), "{}");
  await drop(compare.locator(".drop"), [join(folder, "original")]);
  await eventually(textOf(compare, ".error")).toContain("original has no .safetensors or .gguf file at its top level");
  await drop(compare.locator(".drop"), [folder, join(folder, "config.json")]);
  await eventually(textOf(compare, ".error")).toContain("either files, or one folder");
  await drop(compare.locator(".drop"), [folder]);
  await eventually(async () => Object.keys(await tableOf(compare))).toEqual(FORMAT_NAMES);
  const printed = execFileSync(process.execPath, [join(ROOT, "dist/cli/main.js"), "compare", folder, "--json"]);
  const { formats } = JSON.parse(printed);
  const table = await tableOf(compare);
  for (const { format, bitsPerValue, weightError } of formats)
    expect(table[format].slice(0, 2)).toEqual([bitsPerValue.toFixed(2), `${(100 * weightError).toFixed(2)}%`]);
  const lossy = formats
    .filter(({ weightError, bitsPerValue }) => weightError > 0 && bitsPerValue < 16)
    .map(({ format }) => format);
  expect((await compare.locator("[aria-label=dot] title").allTextContents()).sort()).toEqual(lossy.sort());
});

test("compare: names stay text, bad files are named, and a job can be cancelled", async () => {
  const page = await openPage();
  const compare = page.locator("#compare");
  const choose = async (name, buffer) => {
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(compare, "Choose files")]);
    await chooser.setFiles({ name, buffer, mimeType: "application/octet-stream" });
  };
  await choose(`${MARKUP}.gguf`, Buffer.from("no checkpoint"));
  await eventually(textOf(compare, ".error")).toContain(`${MARKUP}.gguf`);
  await choose(`${MARKUP}.safetensors`, readFileSync(fixture("model-llama", "model.safetensors")));
  await eventually(textOf(compare, ".summary")).toContain(`${MARKUP}.safetensors`);
  expect(await page.locator("img").count()).toBe(0);

  await press(compare, "Use a Gaussian sample");
  await eventually(() => compare.getByRole("progressbar").evaluate((bar) => bar.value)).toBeGreaterThan(0);
  expect(await page.getByRole("button", { name: "Measure" }).isDisabled()).toBe(true);
  await press(compare, "Cancel");
  await eventually(textOf(compare, ".status")).toBe("Cancelled.");
  await eventually(() => page.workers().filter((worker) => worker.url().endsWith("worker.js")).length).toBe(1);
  expect(await textOf(compare, ".summary")()).toContain(MARKUP);

  await press(compare, "Use a Gaussian sample");
  await eventually(textOf(compare, ".summary")).toContain("built-in Gaussian sample");
  expect((await tableOf(compare)).mxfp4[1]).toMatch(/^11\.\d\d%$/);
});

test("bench: a chart, and the command's JSON to download", async () => {
  const page = await openPage();
  const bench = page.locator("#bench");
  for (const box of await bench.getByRole("checkbox").all()) await box.uncheck();
  await press(bench, "Measure");
  await eventually(textOf(bench, ".error")).toBe("Tick at least one format.");
  await bench.getByLabel("hif4").check();
  await bench.getByRole("combobox").selectOption("1024x1024");
  await press(bench, "Measure");
  await press(bench, "Cancel");
  await eventually(textOf(bench, ".status")).toBe("Cancelled.");

  await press(bench, "Measure");
  const [download] = await Promise.all([page.waitForEvent("download"), bench.getByRole("link").click()]);
  const { runtime, runs } = JSON.parse(readFileSync(await download.path()));
  expect([runtime.split(" ")[0], runs[0].threads]).toEqual(["Chrome", 1]);
  const { measurements } = runs.at(-1);
  expect(measurements.map(({ contender, m, n }) => `${contender} ${m} ${n}`)).toEqual(
    [1, 8, 128].flatMap((m) => [`hif4 auto ${m} 1024`, `hif4 int8 ${m} 1024`]),
  );
  const labels = (await bench.locator("[aria-label=text] text").allTextContents()).map(Number).sort((a, b) => a - b);
  const rates = measurements.map((each) => each.multiplyAddsPerSecond / 1e9).sort((a, b) => a - b);
  expect(labels).toEqual(rates.map((rate) => expect.closeTo(rate, 0)));
});

test("chat: a model from a folder answers as the library does, with its figures", async () => {
  const page = await openPage();
  const chat = page.locator("#chat");
  const folder = chattyLlama();
  using model = await loadModel(engine, folder, { format: "q8_0" });
  await chat.getByLabel("Weights").selectOption("q8_0");
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(chat, "Choose a folder")]);
  await chooser.setFiles(folder);
  await eventually(textOf(chat, ".summary")).toMatch(/llama, .* in .*q8_0/);

  const turn = { role: "user", content: "<b>the</b>" };
  const expected = (await collect(model.generate([turn], { maxTokens: 8 }))).join("");
  await say(chat, turn.content);
  await chat.locator("[aria-busy=false]").waitFor();
  expect((await textOf(chat, ".assistant")()).slice(0, expected.length)).toBe(expected);
  expect(await textOf(chat, ".user")()).toBe(turn.content);
  expect(await textOf(chat, ".figures")()).toMatch(/first token in [\d.]+ s, \d+ tokens at [\d.]+ a second/);

  const tooLong = "a ".repeat(model.info.context).trim();
  await say(chat, tooLong);
  await eventually(textOf(chat, ".answering .error")).toContain("context");
  expect([await chat.getByLabel("Message").inputValue(), await chat.locator(".user").count()]).toEqual([tooLong, 1]);
  await press(chat, "New chat");
  expect(await chat.locator(".turn").count()).toBe(0);
});

test("chat: a model from the hub, with turns stopped and the conversation kept in view", async () => {
  const page = await openPage({ viewport: PHONE });
  const chat = page.locator("#chat");
  const config = JSON.parse(readFileSync(fixture("model-llama", "config.json")));
  const files = {
    "config.json": { ...config, max_position_embeddings: 8192, eos_token_id: null },
    "generation_config.json": {},
  };
  await mockHub(page, "some/llama", chattyLlama(files));
  const load = async (name) => {
    await chat.getByLabel("Model on the hub").fill(name);
    await chat.getByLabel("Model on the hub").press("Enter");
  };
  await load("https://huggingface.co/some/llama/tree/main?library=x");
  await eventually(textOf(chat, ".summary")).toMatch(/some\/llama.*: llama/);

  const long = "the ".repeat(1500).trim();
  await chat.getByLabel("Message").fill(long);
  await chat.evaluate((section) => {
    section.querySelector(".compose").requestSubmit();
    section.querySelector(".answering button").click();
  });
  await eventually(() => chat.getByLabel("Message").inputValue()).toBe(long);
  expect(await chat.locator(".turn").count()).toBe(0);

  // A tiny model is too quick to be stopped from outside the page.
  await chat.evaluate((section) => {
    const observer = new MutationObserver(() => {
      if (!section.querySelector(".assistant")?.textContent) return;
      observer.disconnect();
      section.querySelector(".answering button").click();
    });
    observer.observe(section, { subtree: true, childList: true });
  });
  await say(chat, "the");
  await chat.locator("[aria-busy=false]").waitFor();
  expect(await textOf(chat, ".figures")()).toMatch(/, stopped$/);

  await load("some/other");
  await eventually(textOf(chat, ".error")).toContain("some/other");
  await say(chat, "the other");
  await eventually(() => chat.locator("[aria-busy=false] .figures").allTextContents()).toEqual([
    expect.anything(),
    expect.stringContaining("cached"),
  ]);
  const { y, height } = await chat.getByLabel("Message").boundingBox();
  expect(y + height).toBeLessThanOrEqual(page.viewportSize().height);
});

test("on a phone nothing runs off the side, and the keyboard reaches every control", async () => {
  const page = await openPage({ viewport: PHONE });
  const controls = page.locator("a, button, input, select").filter({ visible: true });
  for (const control of await controls.all()) {
    // Tables that scroll take the focus too.
    do await page.keyboard.press("Tab");
    while (await page.evaluate(() => document.activeElement.matches(".table")));
    expect(await control.evaluate((each) => each === document.activeElement)).toBe(true);
  }
  await page.getByRole("button", { name: "Use a Gaussian sample" }).press("Enter");
  await page.keyboard.press("Enter");
  await eventually(textOf(page, "#compare .status")).toBe("Cancelled.");
  expect(await page.evaluate("document.activeElement.textContent")).toBe("Use a Gaussian sample");

  const named = newPath(`${"long".repeat(50)}.safetensors`);
  writeFileSync(named, readFileSync(fixture("model-llama", "model.safetensors")));
  await drop(page.locator("#compare .drop"), [named]);
  await page.locator("#compare svg").waitFor();
  expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(PHONE.width);
});
