// `npm run demo`, and a Chromium that can reach nothing else.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { afterAll, expect, onTestFinished } from "vitest";

export const ROOT = join(import.meta.dirname, "../..");
export const PHONE = { width: 360, height: 740 };

const demo = spawn(process.execPath, ["--import", "tsx", "examples/web/serve.ts", "--port", "0"], {
  cwd: ROOT,
  stdio: ["ignore", "pipe", "inherit"],
});
afterAll(() => void demo.kill());
const [greeting] = await Promise.race([once(demo.stdout, "data"), once(demo, "exit")]);
export const [DEMO_URL] = String(greeting).match(/http:\S+/);

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
afterAll(() => browser.close());

/** The test fails if the page throws, or breaks its content security policy. */
export async function openPage(options = {}, url = DEMO_URL) {
  const context = await browser.newContext(options);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  page.setDefaultTimeout(120_000);
  await page.goto(url);
  await page.getByText("Running with").waitFor();
  return page;
}

export const eventually = (read) => expect.poll(read, { timeout: 120_000 });

/** A section's table, as its cells by each row's heading. */
export async function tableOf(section) {
  const rows = await section
    .locator("tbody tr")
    .evaluateAll((lines) => lines.map((line) => [...line.cells].map((cell) => cell.textContent)));
  return Object.fromEntries(rows.map(([name, ...cells]) => [name, cells]));
}

/** Drops paths as a file manager would. */
export async function drop(zone, paths) {
  await zone.scrollIntoViewIfNeeded();
  const { x, y } = await zone.boundingBox();
  const session = await zone.page().context().newCDPSession(zone.page());
  for (const type of ["dragEnter", "dragOver", "drop"]) {
    const data = { items: [], files: paths, dragOperationsMask: 1 };
    await session.send("Input.dispatchDragEvent", { type, x: x + 20, y: y + 20, data });
  }
}

/** Answers the page's requests for `owner/name` on the hub from a folder. */
export function mockHub(page, name, folder) {
  return page.context().route("https://huggingface.co/**", (route) => {
    const file = readdirSync(folder).find((each) => route.request().url().endsWith(`/${name}/resolve/main/${each}`));
    const headers = { "Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*" };
    if (!file) return route.fulfill({ status: 404, headers });
    const bytes = readFileSync(join(folder, file));
    const [first, last] = route.request().headers().range.match(/\d+/g).map(Number);
    const body = bytes.subarray(first, last + 1);
    headers["Content-Range"] = `bytes ${first}-${first + body.length - 1}/${bytes.length}`;
    return route.fulfill({ status: 206, headers, body });
  });
}
