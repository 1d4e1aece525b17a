// Running a module in one of the hosts, and getting its answer back.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import sirv from "sirv";

export const ISOLATION = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};
const LIMIT_MILLISECONDS = 850_000;

async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    origin: `http://127.0.0.1:${server.address().port}`,
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}

export function serve(folder, headers) {
  const setHeaders = (response) => response.setHeaders(new Headers(headers));
  return listen(sirv(folder, { dev: true, setHeaders }));
}

/** Starts a host. `ended` rejects, with all that it printed, unless it exits by itself and with success. */
function start(host, target, cwd, isOptimized) {
  const profile = mkdtempSync(join(tmpdir(), "narrowfloat-profile-"));
  const [[program, ...args], env] = host.command(target, { isOptimized, profile });
  const child = spawn(program, args, {
    cwd,
    env: { ...process.env, ...env },
    detached: true,
    timeout: LIMIT_MILLISECONDS,
  });
  let log = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log = (log + text).slice(-8000)));
  const ended = once(child, "exit").then(([code, signal]) => {
    if (code !== 0) throw new Error(`${host.name} ended with ${signal ?? code}:\n${log}`);
  });
  return {
    ended,
    async [Symbol.asyncDispose]() {
      // A browser is a group of processes.
      if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
      await ended.catch(() => {});
      rmSync(profile, { recursive: true, maxRetries: 5 });
    },
  };
}

/** Opens a page, which must POST `{ answer }` or `{ error }` to the URL in its `report` parameter. */
export async function visit(browser, url, isOptimized = false) {
  let onReport = null;
  const reported = new Promise((resolve) => (onReport = resolve));
  using listener = await listen(async (request, response) => {
    onReport(await json(request));
    response.writeHead(204, { "Access-Control-Allow-Origin": "*" }).end();
  });
  await using running = start(browser, `${url}?report=${listener.origin}`, undefined, isOptimized);
  const report = await Promise.race([reported, running.ended.then(() => ({ error: "it closed" }))]);
  if ("error" in report) throw new Error(`${browser.name}: ${report.error}`);
  return report.answer;
}

/** Source text that reports the value of an expression, in a page or a worker that has a `report` parameter. */
export function reporting(expression) {
  return `(async () => ({ answer: await (${expression}) }))()
    .catch((error) => ({ error: error + "\\n" + error?.stack }))
    .then((report) => fetch(new URL(location).searchParams.get("report"), { method: "POST", body: JSON.stringify(report) }));`;
}

/**
 * Calls the default export of module `name` in `folder` with `argument`, and returns its answer. Both go as JSON. A host
 * that is no browser must exit by itself.
 */
export async function runIn(host, folder, name, argument, { isOptimized, isInWorker, headers = ISOLATION } = {}) {
  const call = `import("./${name}").then((module) => module.default(${JSON.stringify(argument)}))`;
  const write = (file, text) => writeFileSync(join(folder, file), text);
  if (!host.isBrowser) {
    write("start.mjs", `(await import("node:fs")).writeFileSync("answer.json", JSON.stringify(await ${call}));`);
    write("answer.json", "");
    await using running = start(host, "start.mjs", folder, isOptimized);
    await running.ended;
    return JSON.parse(readFileSync(join(folder, "answer.json"), "utf8"));
  }
  write("start.mjs", reporting(call));
  const script = isInWorker ? `new Worker("start.mjs" + location.search, { type: "module" })` : `import("./start.mjs")`;
  write("start.html", `<!doctype html><script>${script}</script>`);
  using server = await serve(folder, headers);
  return await visit(host, `${server.origin}/start.html`, isOptimized);
}
