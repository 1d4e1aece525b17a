// Blobs, bytes, web servers and the hub. The servers are on loopback.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterEach, describe, expect, test, vi } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/index.ts";
import { COMMIT, serveAsHub } from "./hub.ts";
import { engine, expectTensors, fixture, newPath, readAll } from "./support.ts";

afterEach(() => vi.unstubAllEnvs());

const filesOf = (name) => readdirSync(fixture(name)).filter((file) => !file.startsWith("expected"));

const serve = (name, meddle) => serveAsHub(fixture(name), meddle);

const NAME = "deepseek-v3-fp8";
const WANT = await readAll(fixture(NAME));

describe.each([NAME, "gguf-moe-nvfp4", "ct-fp8-block"])("%s", (name) => {
  test("as a list of Files, of paths, or a file: URL", async () => {
    const want = await readAll(fixture(name));
    const files = filesOf(name).reverse();
    expectTensors(await readAll(files.map((file) => new File([readFileSync(fixture(name, file))], file))), want);
    expectTensors(await readAll(files.map((file) => fixture(name, file))), want);
    expectTensors(await readAll(pathToFileURL(fixture(name))), want);
  });

  test("from the hub", async () => {
    vi.stubEnv("HF_ENDPOINT", (await serve(name)).origin).stubEnv("HF_HUB_CACHE", newPath());
    expectTensors(await readAll("hf:owner/model"), await readAll(fixture(name)));
  });
});

test.each(["mlx-mxfp8/model.safetensors", "gguf-container/model.gguf"])("%s as bytes or a Blob", async (path) => {
  const bytes = readFileSync(fixture(path));
  const unaligned = Buffer.concat([Buffer.of(0), bytes]).subarray(1);
  for (const source of [unaligned, new Uint8Array(bytes).buffer, new Blob([bytes])])
    expectTensors(await readAll(source), await readAll(fixture(path)));
});

test("the parts of a GGUF as nameless Blobs", async () => {
  const blobs = filesOf("gguf-moe-nvfp4")
    .filter((file) => file.endsWith(".gguf"))
    .map((file) => new Blob([readFileSync(fixture("gguf-moe-nvfp4", file))]));
  expectTensors(await readAll(blobs.toReversed()), await readAll(fixture("gguf-moe-nvfp4")));
  await expect(openCheckpoint(blobs[0])).rejects.toThrow("is one of 2 parts");
});

describe("over HTTP", () => {
  test("opening reads headers alone", async () => {
    const { origin, requests } = await serve(NAME);
    await (await openCheckpoint(`${origin}/m/model.safetensors.index.json`)).close();
    expect(requests.reduce((sum, { bytes = 0 }) => sum + bytes, 0)).toBeLessThan(3000);
  });

  let turn = 0;
  test.each(
    Object.entries({
      behaves: () => false,
      "starts ranges early": ({ request, response, bytes, body }) => {
        const end = Number(request.headers.range.split("-")[1]);
        return (
          body?.length > 5000 &&
          response.writeHead(206, { "Content-Range": `bytes 0-${end}/*` }).end(bytes.subarray(0, end + 1))
        );
      },
      "ignores ranges": ({ response, bytes }) => bytes && response.end(bytes),
      "ignores ranges and gives no length": ({ response, bytes }) =>
        bytes && response.setHeader("Transfer-Encoding", "chunked").end(bytes),
      "drops every connection half way": ({ response, body, head }) =>
        body?.length > 5000 && head().write(body.subarray(0, body.length / 2), () => response.destroy()) !== undefined,
      "is now and then busy": ({ response }) => turn++ % 9 === 0 && response.writeHead(503).end(),
      "has a page for each file that it lacks": ({ response, bytes }) =>
        !bytes && response.writeHead(200, { "Content-Type": "text/html" }).end("<html>"),
    }),
  )("a server that %s gives the right data", async (_, meddle) => {
    expectTensors(await readAll(`${(await serve(NAME, meddle)).origin}/m/`), WANT);
  });

  const isData = ({ body }) => body?.length > 5000;
  test.each([
    [
      "answers with HTML",
      ({ response }) => response.writeHead(200, { "Content-Type": "text/html" }).end("<html>"),
      "a web page",
    ],
    [
      "turns to HTML",
      (at) => isData(at) && at.response.writeHead(200, { "Content-Type": "text/html" }).end("<html>"),
      "a web page",
    ],
    ["turns to other text", (at) => isData(at) && at.response.end("Please log in"), "it changed while"],
    ["keeps dropping connections", (at) => isData(at) && at.response.destroy(), "could not be read"],
    ["refuses", ({ response }) => response.writeHead(403).end(), "status 403"],
    ["changes the file", (at) => isData(at) && !at.response.setHeader("ETag", '"new"'), "it changed while"],
    [
      "sends another range",
      (at) =>
        isData(at) && at.response.writeHead(206, { "Content-Range": `bytes 78000-78001/${at.bytes.length}` }).end("ab"),
      "another range",
    ],
    [
      "ignores ranges on a large file",
      ({ response }) => response.writeHead(200, { "Content-Length": 1e8 }).write("{") !== undefined,
      "ignores range",
    ],
  ])("a server that %s gives a clear error, without the URL's secret", async (_, meddle, cause) => {
    const { origin } = await serve(NAME, meddle);
    const { message } = await readAll(`${origin}/m/model-00002-of-00002.safetensors?key=secret`).catch(
      (error) => error,
    );
    expect(message).toContain(`${origin}/m/model-0000`);
    expect(message).toContain(cause);
    expect(message).not.toContain("secret");
  });

  test("a request that hangs can be aborted", async () => {
    const controller = new AbortController();
    const { origin } = await serve(NAME, () => !controller.abort(new Error("enough")));
    await expect(openCheckpoint(`${origin}/m/`, { signal: controller.signal })).rejects.toThrow("enough");
  });
});

describe("the hub", () => {
  async function hub(meddle) {
    const server = await serve(NAME, meddle);
    const cache = newPath();
    vi.stubEnv("HF_ENDPOINT", server.origin).stubEnv("HF_HUB_CACHE", cache).stubEnv("HF_TOKEN", "hf_secret");
    return { ...server, folder: join(cache, "models--owner--model") };
  }

  test("a model is downloaded once, with the token, and then opens offline", async () => {
    const { requests, stop, folder } = await hub();
    const downloads = new Set();
    expectTensors(await readAll("hf:owner/model", { onDownload: (file) => downloads.add(file) }), WANT);
    expect([...downloads].sort()).toEqual(filesOf(NAME));
    expect(readdirSync(join(folder, "snapshots", COMMIT))).toEqual(filesOf(NAME));
    expect(new Set(requests.splice(0).map(({ headers }) => headers.authorization))).toEqual(
      new Set(["Bearer hf_secret"]),
    );
    expectTensors(await readAll("hf:owner/model"), WANT);
    expect(requests.filter(({ bytes }) => bytes > 0)).toEqual([]);
    stop();
    expectTensors(await readAll("hf:owner/model"), WANT);
  });

  test("the token goes to no other server", async () => {
    const store = await serve(NAME);
    await hub(
      ({ request, response, bytes }) =>
        bytes && response.writeHead(302, { Location: store.origin + request.url, "X-Linked-Size": bytes.length }).end(),
    );
    expectTensors(await readAll("hf:owner/model"), WANT);
    expectTensors(await readAll(`${store.origin}/m/`), WANT);
    expect(new Set(store.requests.map(({ headers }) => headers.authorization))).toEqual(new Set([undefined]));
  });

  test("a download that is damaged is not kept", async () => {
    const { folder } = await hub(
      ({ request, body, head }) =>
        request.method === "GET" && body?.length > 70_000 && head().end(Buffer.alloc(body.length)),
    );
    await using checkpoint = await openCheckpoint("hf:owner/model@main/model.safetensors.index.json");
    await expect(checkpoint.load(engine, "model.layers.0.mlp.down_proj.weight")).rejects.toThrow(
      "does not match its checksum",
    );
    expect(readdirSync(join(folder, "blobs"))).toHaveLength(2);
  });

  test("a model that needs a token says so", async () => {
    await hub(({ response }) => response.writeHead(401).end());
    await expect(openCheckpoint("hf:owner/model")).rejects.toThrow(/^hf:owner\/model.*status 401.*token/);
  });
});
