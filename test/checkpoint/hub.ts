import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import { onTestFinished } from "vitest";

export const COMMIT = "c".repeat(40);

/** Serves a folder under any path, as the hub does. `meddle` may answer first, and then returns true. */
export async function serveAsHub(folder, meddle = () => false) {
  const requests = [];
  const server = createServer((request, response) => {
    const url = new URL(request.url, "http://127.0.0.1");
    const path = join(folder, basename(url.pathname));
    const bytes = existsSync(path) ? readFileSync(path) : undefined;
    const [begin, last] = request.headers.range?.match(/\d+/g).map(Number) ?? [0, bytes?.length - 1];
    const body = bytes?.subarray(begin, last + 1);
    requests.push({
      file: basename(path),
      headers: request.headers,
      bytes: request.method === "GET" ? body?.length : 0,
    });
    if (url.pathname.includes("/tree/"))
      return response.end(
        JSON.stringify(
          readdirSync(folder)
            .filter((file) => !file.startsWith("expected"))
            .map((file) => ({ type: "file", path: file })),
        ),
      );
    if (bytes)
      response
        .setHeader("ETag", `"${createHash("sha256").update(bytes).digest("hex")}"`)
        .setHeader("X-Repo-Commit", COMMIT);
    const head = () =>
      response.writeHead(request.headers.range ? 206 : 200, {
        "Content-Length": body.length,
        "Content-Range": `bytes ${begin}-${last}/${bytes.length}`,
      });
    if (meddle({ request, response, bytes, body, head })) return;
    if (bytes) head().end(body);
    else response.writeHead(404).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const stop = () => server.close().closeAllConnections();
  onTestFinished(stop);
  return { origin: `http://127.0.0.1:${server.address().port}`, requests, stop };
}
