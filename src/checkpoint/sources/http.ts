// Files on a web server, read with range requests.

import { CheckpointError, rootCause } from "../errors.ts";
import type { ByteSource, Folder } from "./source.ts";

/** Tries in a row that may bring nothing. */
const ATTEMPTS = 3;
const SILENCE_MILLISECONDS = 30_000;
/** A server that ignores ranges sends a file from its start for every read, which is bearable up to this size. */
const MAX_UNRANGED_BYTES = 2 ** 26;
const PASSING_STATUSES = [408, 429, 500, 502, 503, 504];

/** Without its query or user, which may be secrets. */
export function publicName({ origin, pathname }: URL): string {
  return origin + pathname;
}

export class HttpError extends CheckpointError {
  readonly status: number;

  constructor(name: string, status: number) {
    const hint = status === 401 || status === 403 ? ". It may not exist, or may need a token" : "";
    super(`${name}: the server answered with status ${status}${hint}`);
    this.status = status;
  }
}

const underWay = new WeakMap<AbortSignal, Set<AbortController>>();

/** The requests that a signal will abort. They share a listener, as Node warns of a leak when it has many. */
function requestsOf(signal: AbortSignal): Set<AbortController> {
  const requests = underWay.get(signal) ?? new Set();
  const abortAll = (): void => {
    for (const request of requests) request.abort();
  };
  if (!underWay.has(signal)) signal.addEventListener("abort", abortAll);
  underWay.set(signal, requests);
  return requests;
}

/** Runs `attempt` until it succeeds or throws our own error. It calls `onData` to show that it is getting somewhere. */
export async function persist<Result>(
  name: string,
  signal: AbortSignal,
  attempt: (signal: AbortSignal, onData: () => void) => Promise<Result>,
): Promise<Result> {
  for (let failures = 1; ; failures++) {
    signal.throwIfAborted();
    const controller = new AbortController();
    const watch = () => setTimeout(() => controller.abort(new Error("the server went silent")), SILENCE_MILLISECONDS);
    let timer = watch();
    requestsOf(signal).add(controller);
    try {
      return await attempt(controller.signal, () => {
        clearTimeout(timer);
        timer = watch();
        failures = 0;
      });
    } catch (error) {
      signal.throwIfAborted();
      const mayPass =
        error instanceof HttpError ? PASSING_STATUSES.includes(error.status) : !(error instanceof CheckpointError);
      if (error instanceof CheckpointError && (!mayPass || failures >= ATTEMPTS)) throw error;
      if (failures >= ATTEMPTS)
        throw new CheckpointError(`${name} could not be read: ${rootCause(error)}`, { cause: error });
    } finally {
      clearTimeout(timer);
      requestsOf(signal).delete(controller);
      controller.abort();
    }
    await new Promise((resolve) => setTimeout(resolve, 200 * failures ** 2));
  }
}

export class HttpFile implements ByteSource {
  readonly name: string;
  readonly size: number;
  readonly #url: URL;
  readonly #access: Access;
  #version: string | null = null;

  constructor(url: URL, size: number, access: Access, name: string = publicName(url)) {
    this.name = name;
    this.size = size;
    this.#url = url;
    this.#access = access;
  }

  read(offset: number, into: Uint8Array): Promise<void> {
    return this.stream(offset, offset + into.length, (chunk, at) => into.set(chunk, at - offset));
  }

  /** Hands over bytes `begin` to `end` in order. A connection that drops is taken up where it stopped. */
  async stream(begin: number, end: number, take: (chunk: Uint8Array, at: number) => unknown): Promise<void> {
    let next = begin;
    if (begin === end) return;
    await persist(this.name, this.#access.signal, async (signal, onData) => {
      const headers = { ...this.#access.headers, Range: `bytes=${next}-${end - 1}` };
      const response = await fetch(this.#url, { headers, signal });
      let at = this.#startOf(response, next, end);
      const reader = (response.body as ReadableStream<Uint8Array>).getReader();
      while (next < end) {
        const { value: chunk } = await reader.read();
        if (!chunk) throw new Error("the connection ended early");
        const wanted = chunk.subarray(Math.max(0, next - at), end - at);
        at += chunk.length;
        if (wanted.length === 0) continue;
        await take(wanted, next);
        next += wanted.length;
        onData();
      }
      // Reading to the end lets the connection be used again.
      if (response.status === 206) await reader.read().catch(() => {});
    });
  }

  /** Where in the file a response to a request for bytes `begin` to `end` starts. */
  #startOf({ status, headers }: Response, begin: number, end: number): number {
    const refuse = (cause: string): CheckpointError => new CheckpointError(`${this.name}: ${cause}`);
    if (status !== 200 && status !== 206) throw new HttpError(this.name, status);
    if (isWebPage(headers)) throw refuse("the server answered with a web page, not the file");
    const version = headers.get("ETag")?.replace(/^W\//, "") ?? null;
    const [, start = begin, size = this.size] =
      headers.get("Content-Range")?.match(/^bytes[ =](\d+)-\d+(?:\/(\d+))?/i) ?? [];
    const wholeSize = status === 200 ? (lengthOf(headers) ?? this.size) : Number(size);
    this.#version ??= version;
    if (wholeSize !== this.size || (version && version !== this.#version))
      throw refuse("it changed while it was being read");
    if (status === 206 && Number(start) > begin) throw refuse("the server sent another range than it was asked for");
    if (status === 200 && this.size > MAX_UNRANGED_BYTES && end - begin < this.size)
      throw refuse("the server ignores range requests. Download the file, and open that");
    return status === 206 ? Number(start) : 0;
  }
}

export interface Access {
  readonly headers: Record<string, string>;
  readonly signal: AbortSignal;
}

function isWebPage(headers: Headers): boolean {
  return headers.get("Content-Type")?.startsWith("text/html") === true;
}

/** That of the file, which a compressed body does not show. */
export function lengthOf(headers: Headers): number | undefined {
  const length = headers.get("Content-Length");
  return length === null || headers.has("Content-Encoding") ? undefined : Number(length);
}

async function countBytes(name: string, { body }: Response): Promise<number> {
  const reader = (body as ReadableStream<Uint8Array>).getReader();
  for (let size = 0; size <= MAX_UNRANGED_BYTES; ) {
    const { value } = await reader.read();
    if (!value) return size;
    size += value.length;
  }
  throw new CheckpointError(`${name}: the server ignores range requests. Download the file, and open that`);
}

/** Undefined if the server answers with a web page, as many do for a file that they lack. */
function findSize(url: URL, access: Access): Promise<number | undefined> {
  const name = publicName(url);
  return persist(name, access.signal, async (signal) => {
    const response = await fetch(url, { headers: { ...access.headers, Range: "bytes=0-0" }, signal });
    const { status, headers } = response;
    if (status === 416) return 0;
    if (!response.ok) throw new HttpError(name, status);
    if (isWebPage(headers)) return undefined;
    if (status !== 206) return lengthOf(headers) ?? countBytes(name, response);
    const [, size] = headers.get("Content-Range")?.match(/\/(\d+)$/) ?? [];
    // Across origins, a browser hides Content-Range unless the server says otherwise.
    const found = size ?? lengthOf((await fetch(url, { method: "HEAD", headers: access.headers, signal })).headers);
    if (found === undefined) throw new CheckpointError(`${name}: the server does not tell its size`);
    return Number(found);
  });
}

export function childUrl(folder: URL, name: string): URL {
  return new URL(name.split("/").map(encodeURIComponent).join("/"), folder);
}

/** The folder that a URL is, if it ends with a slash, or else lies in, and the name of any file. */
export function locateUrl(url: URL, access: Access): [Folder, string?] {
  if (url.username || url.password)
    throw new CheckpointError(`${publicName(url)}: a URL must not hold a user or a password`);
  // Unlike decodeURIComponent, this takes any bytes.
  const entry = new URLSearchParams(`=${url.pathname.split("/").at(-1)?.replace(/[+&]/g, encodeURIComponent)}`).get("");
  const folder: Folder = {
    name: publicName(new URL(".", url)),
    async open(name) {
      const isEntry = name === entry;
      const fileUrl = isEntry ? url : childUrl(url, name);
      const size = await findSize(fileUrl, access).catch((error) => {
        // Stores answer 400, 401 or 403 for a name that a signed URL does not cover.
        if (isEntry || !(error instanceof HttpError) || PASSING_STATUSES.includes(error.status)) throw error;
      });
      if (size === undefined && isEntry)
        throw new CheckpointError(
          `${publicName(url)}: the server answered with a web page, not the file. A folder's URL must end with /`,
        );
      return size === undefined ? undefined : new HttpFile(fileUrl, size, access);
    },
    list: async () => [],
    close: async () => {},
  };
  return entry ? [folder, entry] : [folder];
}
