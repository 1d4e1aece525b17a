// Models on the Hugging Face hub. Outside browsers, files are kept in the cache that its other clients use.

import { CheckpointError, quote, rootCause } from "../errors.ts";
import { hubPackage } from "../hugging-face.ts";
import type { DiskFolder } from "./file.ts";
import { type Access, childUrl, HttpError, HttpFile, lengthOf, locateUrl, persist } from "./http.ts";
import { HubCache } from "./hub-cache.ts";
import { hasDisk } from "./node.ts";
import { type ByteSource, type Folder, isInside } from "./source.ts";

export interface HubOptions {
  /** For private and gated models. The default is `HF_TOKEN`. */
  readonly token?: string | undefined;
  /** Takes the bytes so far, while a file is being downloaded to the cache. */
  readonly onDownload?: ((file: string, bytes: number, total: number) => void) | undefined;
}

interface Repository {
  readonly id: string;
  readonly revision: string;
  readonly endpoint: string;
  readonly token: string | undefined;
  readonly access: Access;
}

function urlOf({ endpoint, id }: Repository, revision: string, name = ""): URL {
  const folder = new URL(`${endpoint}/${id}/resolve/${encodeURIComponent(revision)}/`);
  return name ? childUrl(folder, name) : folder;
}

async function listTop({ id, endpoint, token, access }: Repository, revision: string): Promise<string[]> {
  const { listFiles } = await hubPackage();
  const request: typeof fetch = (url, init) => fetch(url, { ...init, headers: access.headers, signal: access.signal });
  const names: string[] = [];
  try {
    for await (const { path } of listFiles({ repo: id, revision, hubUrl: endpoint, fetch: request })) names.push(path);
  } catch (error) {
    const hint = token ? "" : ", or may need HF_TOKEN";
    throw new CheckpointError(`hf:${id} could not be listed. It may not exist${hint} (${rootCause(error)})`, {
      cause: error,
    });
  }
  return names;
}

/** Reads by ranges from the hub until `prefetch`, and from the cache after it. */
class CachedHub implements Folder {
  readonly name: string;
  readonly #repository: Repository;
  readonly #cache: HubCache;
  readonly #onDownload: HubOptions["onDownload"];
  /** Once it is known, every file comes from this commit. */
  #commit: string | undefined;
  #offline: DiskFolder | undefined;

  constructor(repository: Repository, cache: HubCache, { onDownload }: HubOptions) {
    this.name = `hf:${repository.id}`;
    this.#repository = repository;
    this.#cache = cache;
    this.#onDownload = onDownload;
  }

  async open(name: string): Promise<ByteSource | undefined> {
    if (this.#offline) return this.#offline.open(name);
    try {
      return await this.#openOnline(name);
    } catch (error) {
      const isRefusal = error instanceof HttpError && error.status < 429;
      if (!isRefusal && !this.#commit) this.#offline = await this.#cache.lastSnapshot(this.#repository.revision);
      if (!this.#offline) throw error;
      return this.#offline.open(name);
    }
  }

  list(): Promise<string[]> {
    return this.#offline?.list() ?? listTop(this.#repository, this.#commit ?? this.#repository.revision);
  }

  async close(): Promise<void> {
    await Promise.all([this.#offline?.close(), this.#cache.close()]);
  }

  /** The hub's own headers, before any redirect to where the file is stored. Undefined if there is no such file. */
  #describe(url: URL, label: string): Promise<Headers | undefined> {
    const { headers, signal: outer } = this.#repository.access;
    return persist(label, outer, async (signal) => {
      const head = (redirect: RequestRedirect): Promise<Response> =>
        fetch(url, { method: "HEAD", headers: { ...headers, "Accept-Encoding": "identity" }, redirect, signal });
      let response = await head("manual");
      const found = new Headers(response.headers);
      if (response.status >= 300 && response.status < 400 && !found.has("X-Linked-Size")) {
        found.delete("Content-Length");
        response = await head("follow");
        for (const [key, value] of response.headers) found.set(key, value);
      }
      if (response.status >= 400 && response.status !== 404) throw new HttpError(label, response.status);
      return response.status === 404 ? undefined : found;
    });
  }

  async #openOnline(name: string): Promise<ByteSource | undefined> {
    const { revision, access } = this.#repository;
    const label = `${this.name}/${name}`;
    const headers = await this.#describe(urlOf(this.#repository, this.#commit ?? revision, name), label);
    if (!headers) return undefined;
    this.#commit ??= headers.get("X-Repo-Commit")?.match(/^[0-9a-f]{40}$/)?.[0];
    const size = Number(headers.get("X-Linked-Size") ?? lengthOf(headers));
    if (!Number.isSafeInteger(size)) throw new CheckpointError(`${label}: the server does not tell its size`);
    const remote = new HttpFile(urlOf(this.#repository, this.#commit ?? revision, name), size, access, label);
    const etag = (headers.get("X-Linked-ETag") ?? headers.get("ETag"))?.replace(/^W\/|[^\w-]/g, "");
    // Without a tag, nothing could tell a stale copy.
    if (!etag) return remote;

    const entry = { etag, name, revision, commit: this.#commit };
    let local = await this.#cache.open(entry, size);
    let download: Promise<void> | undefined;
    const fetchWhole = async (): Promise<void> => {
      await this.#cache.download(entry, remote, (bytes) => this.#onDownload?.(name, bytes, size));
      local = await this.#cache.open(entry, size);
    };
    return {
      name: label,
      size,
      path: this.#cache.blobPath(etag),
      read: (offset, into) => (local ?? remote).read(offset, into),
      async prefetch() {
        if (local) return;
        download ??= fetchWhole().finally(() => (download = undefined));
        await download;
      },
    };
  }
}

/** `source` is `hf:owner/name`, then perhaps `@revision`, then perhaps `/file`. */
export async function locateOnHub(
  source: string,
  signal: AbortSignal,
  options: HubOptions,
): Promise<[Folder, string?]> {
  const [, id, revision = "main", file] =
    /^hf:(\w[\w.-]*\/\w[\w.-]*)(?:@(\w[\w.-]*))?(?:\/(.+))?\/?$/i.exec(source) ?? [];
  if (!id || (file !== undefined && !isInside(file)))
    throw new CheckpointError(
      `${quote(source)} must be like hf:owner/name, hf:owner/name@revision or hf:owner/name/file`,
    );
  const { HF_ENDPOINT, HF_TOKEN } = hasDisk() ? process.env : ({} as NodeJS.ProcessEnv);
  const token = (options.token ?? HF_TOKEN)?.trim();
  if (token && !/^[!-~]+$/.test(token))
    throw new CheckpointError("the Hugging Face token has characters that no token has");
  const access: Access = { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal };
  const endpoint = (HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  const repository = { id, revision, endpoint, token, access };

  const folder = hasDisk()
    ? new CachedHub(repository, await HubCache.of(id), options)
    : locateUrl(urlOf(repository, revision), access)[0];
  if (file === undefined) return [folder];
  const prefix = file.slice(0, file.lastIndexOf("/") + 1);
  const inner: Folder = {
    name: `hf:${id}/${prefix}`,
    open: (name) => folder.open(prefix + name),
    list: async () => [],
    close: () => folder.close(),
  };
  return [inner, file.slice(prefix.length)];
}
