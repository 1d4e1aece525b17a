import type { FileHandle } from "node:fs/promises";
import { CheckpointError, rootCause } from "../errors.ts";
import { nodeModule } from "./node.ts";
import type { ByteSource, Folder } from "./source.ts";

const PURPOSE = "reading a path";

/** A folder on this machine. Symbolic links are followed, as the Hugging Face cache is made of them. */
export class DiskFolder implements Folder {
  readonly name: string;
  readonly #files = nodeModule("fs/promises", PURPOSE);
  readonly #handles: FileHandle[] = [];

  constructor(path: string) {
    this.name = path;
  }

  async open(name: string): Promise<ByteSource | undefined> {
    const path = nodeModule("path", PURPOSE).join(this.name, name);
    const fail = (error: unknown): never => {
      throw new CheckpointError(`${path} could not be read: ${rootCause(error)}`, { cause: error });
    };
    // Before opening it, which for a named pipe would wait for a writer.
    const stats = await this.#files.stat(path).catch((error) => (error.code === "ENOENT" ? undefined : fail(error)));
    if (!stats) return undefined;
    if (!stats.isFile()) throw new CheckpointError(`${path} is not a regular file`);
    const handle = await this.#files.open(path).catch(fail);
    this.#handles.push(handle);
    return {
      name: path,
      path,
      size: stats.size,
      async read(offset, into) {
        for (let done = 0; done < into.length; ) {
          const { bytesRead } = await handle.read(into, done, into.length - done, offset + done).catch(fail);
          if (bytesRead === 0) fail("it has become shorter");
          done += bytesRead;
        }
      },
    };
  }

  list(): Promise<string[]> {
    return this.#files.readdir(this.name);
  }

  async close(): Promise<void> {
    await Promise.all(this.#handles.splice(0).map((handle) => handle.close()));
  }
}

/** The folder that a path is or lies in, and the name of any file. */
export async function locatePath(path: string): Promise<[Folder, string?]> {
  const { dirname, basename } = nodeModule("path", PURPOSE);
  const stats = await nodeModule("fs/promises", PURPOSE)
    .stat(path)
    .catch((error) => {
      const cause =
        error.code === "ENOENT"
          ? `no such file or folder${/^[\w-]+\/[\w.-]+$/.test(path) ? ". For a model on the hub, put hf: before it" : ""}`
          : rootCause(error);
      throw new CheckpointError(`${path}: ${cause}`, { cause: error });
    });
  return stats.isDirectory() ? [new DiskFolder(path)] : [new DiskFolder(dirname(path)), basename(path)];
}
