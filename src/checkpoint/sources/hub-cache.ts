// One model's folder in the Hugging Face cache: blobs/ETAG, links to them in snapshots/COMMIT/, and refs/REVISION.

import { CheckpointError, rootCause } from "../errors.ts";
import { hubPackage } from "../hugging-face.ts";
import { DiskFolder } from "./file.ts";
import type { HttpFile } from "./http.ts";
import { nodeModule } from "./node.ts";
import { partialPath } from "./partial.ts";
import type { ByteSource } from "./source.ts";

const PURPOSE = "the hub's cache";

export interface CacheEntry {
  readonly etag: string;
  readonly name: string;
  readonly revision: string;
  readonly commit: string | undefined;
}

export class HubCache {
  readonly #files = nodeModule("fs/promises", PURPOSE);
  readonly #paths = nodeModule("path", PURPOSE);
  readonly #root: DiskFolder;

  private constructor(root: string) {
    this.#root = new DiskFolder(root);
  }

  static async of(id: string): Promise<HubCache> {
    const hub = await hubPackage();
    const folderName = hub.getRepoFolderName({ type: "model", name: id });
    return new HubCache(nodeModule("path", PURPOSE).join(hub.getHFHubCachePath(), folderName));
  }

  blobPath(etag: string): string {
    return this.#at("blobs", etag);
  }

  /** Undefined unless the file is here, whole. */
  async open(entry: CacheEntry, size: number): Promise<ByteSource | undefined> {
    const file = await this.#root.open(`blobs/${entry.etag}`);
    if (file?.size !== size) return undefined;
    // Links serve only other clients and work offline. Windows may refuse them, and a cache may be read-only.
    await this.#link(entry).catch(() => {});
    return file;
  }

  /** The files that were last fetched for a revision. */
  async lastSnapshot(revision: string): Promise<DiskFolder | undefined> {
    const commit = (await this.#files.readFile(this.#at("refs", revision), "utf8").catch(() => revision)).trim();
    const path = this.#at("snapshots", commit);
    return (await this.#files.stat(path).catch(() => undefined)) && new DiskFolder(path);
  }

  /** The file appears whole or not at all. A large file's tag is its SHA-256. */
  async download({ etag }: CacheEntry, remote: HttpFile, onBytes: (bytes: number) => void): Promise<void> {
    const fail = (error: unknown): never => {
      throw new CheckpointError(`${remote.name} could not be cached: ${rootCause(error)}`, { cause: error });
    };
    const partial = await partialPath(this.blobPath(etag)).catch(fail);
    const hash = nodeModule("crypto", PURPOSE).createHash("sha256");
    const handle = await this.#files.open(partial, "wx").catch(fail);
    try {
      await remote.stream(0, remote.size, async (chunk, at) => {
        await handle.writeFile(chunk).catch(fail);
        hash.update(chunk);
        onBytes(at + chunk.length);
      });
      if (/^[0-9a-f]{64}$/.test(etag) && hash.digest("hex") !== etag) fail("what arrived does not match its checksum");
      await handle.sync().catch(fail);
      await this.#files.rename(partial, this.blobPath(etag)).catch(fail);
    } finally {
      await handle.close();
      await this.#files.rm(partial, { force: true });
    }
  }

  close(): Promise<void> {
    return this.#root.close();
  }

  #at(...names: string[]): string {
    return this.#paths.join(this.#root.name, ...names);
  }

  async #link({ etag, name, revision, commit }: CacheEntry): Promise<void> {
    if (!commit) return;
    const { dirname, relative } = this.#paths;
    const link = this.#at("snapshots", commit, name);
    for (const folder of [dirname(link), this.#at("refs")]) await this.#files.mkdir(folder, { recursive: true });
    if (revision !== commit) await this.#files.writeFile(this.#at("refs", revision), commit);
    await this.#files.symlink(relative(dirname(link), this.blobPath(etag)), link);
  }
}
