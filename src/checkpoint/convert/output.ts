// Output that appears whole or not at all: it is written under a hidden name beside its place, then renamed.

import type { FileHandle } from "node:fs/promises";
import type { Declared } from "../containers/stored.ts";
import { CheckpointError, quote, rootCause } from "../errors.ts";
import { nodeModule } from "../sources/node.ts";
import { partialPath } from "../sources/partial.ts";
import { SIDE_FILES } from "./safetensors-target.ts";
import type { OutputFile, Piece } from "./target.ts";

const PURPOSE = "convertCheckpoint";
/** Files of an earlier checkpoint that would be taken for part of the new one. */
const STALE = /^model(-\d+-of-\d+)?\.safetensors(\.index\.json)?$|^hf_quant_config\.json$/;

export interface Destination {
  /** As the caller gave it. */
  readonly name: string;
  readonly isFolder: boolean;
  readonly force: boolean;
  /** The files that are being read. */
  readonly inputs: readonly string[];
}

/** Throws unless the output may go there. Returns its real path, and the files of a folder that it will replace. */
async function checkDestination({ name, isFolder, force, inputs }: Destination): Promise<[string, string[]]> {
  const files = nodeModule("fs/promises", PURPOSE);
  const { resolve, dirname, join } = nodeModule("path", PURPOSE);
  const refuse = (cause: string): CheckpointError => new CheckpointError(`${name} ${cause}`);
  const stats = await files.stat(name, { bigint: true }).catch((error) => {
    if (error.code !== "ENOENT") throw refuse(`cannot be written: ${rootCause(error)}`);
  });
  if (!stats && (await files.lstat(name).catch(() => undefined))) throw refuse("is a symbolic link to nothing");
  if (!stats) return [resolve(name), []];
  for (const input of new Set(inputs)) {
    const real = await files.realpath(input).catch(() => input);
    const beside = ["config.json", "model.safetensors.index.json", ...SIDE_FILES].map((side) =>
      join(dirname(input), side),
    );
    for (const path of [input, dirname(input), dirname(real), ...beside]) {
      const other = await files.stat(path, { bigint: true }).catch(() => undefined);
      if (other?.dev === stats.dev && other.ino === stats.ino)
        throw refuse("is the input, or holds it. Choose another destination");
    }
  }
  if (isFolder ? !stats.isDirectory() : !stats.isFile())
    throw refuse(`exists, and is not a ${isFolder ? "folder" : "regular file"}`);
  const entries = isFolder ? await files.readdir(name, { withFileTypes: true }) : [];
  if (!force && (!isFolder || entries.length > 0)) throw refuse("exists. Replace it with --force, or the option force");
  const inner = entries.find((entry) => entry.isDirectory());
  if (inner) throw refuse(`holds the folder ${quote(inner.name)}, so it is not a checkpoint and will not be replaced`);
  const path = await files.realpath(name);
  if (path === process.cwd()) throw refuse("is the current folder, which cannot be replaced. Name one inside it");
  return [path, entries.map((entry) => entry.name)];
}

async function writeAt(handle: FileHandle, bytes: Uint8Array, position: number): Promise<void> {
  for (let done = 0; done < bytes.length; )
    done += (await handle.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
}

async function moveIntoPlace(partial: string, destination: Destination): Promise<void> {
  const files = nodeModule("fs/promises", PURPOSE);
  const { join } = nodeModule("path", PURPOSE);
  // Again, as a conversion may take hours.
  const [path, present] = await checkDestination(destination);
  const old = await files.stat(path).catch(() => undefined);
  if (old) await files.chmod(partial, old.mode);
  if (!destination.isFolder && !destination.force) {
    // Unlike a rename, this fails if another conversion has just finished. Some file systems have no links.
    return files
      .link(partial, path)
      .catch((error) => (error.code === "EEXIST" ? Promise.reject(error) : files.rename(partial, path)));
  }
  if (present.length === 0) return files.rename(partial, path);
  const written = await files.readdir(partial);
  for (const name of present.filter((each) => !STALE.test(each) && !written.includes(each)))
    await files.cp(join(path, name), join(partial, name), { verbatimSymlinks: true, preserveTimestamps: true });
  // Two folders cannot be swapped in one step. After a kill between these two, the old one is here.
  const aside = `${path}.replaced-${process.pid}`;
  await files.rename(path, aside);
  await files.rename(partial, path).catch(async (error) => {
    await files.rename(aside, path);
    throw error;
  });
  await files.rm(aside, { recursive: true });
}

/** Makes the files, lets `fill` write their tensors, and puts them in place. After any failure nothing has changed. */
export async function writeOutput(
  destination: Destination,
  outputs: readonly OutputFile[],
  fill: (write: (piece: Piece) => Promise<void>) => Promise<void>,
): Promise<void> {
  const files = nodeModule("fs/promises", PURPOSE);
  const { join, dirname } = nodeModule("path", PURPOSE);
  const fail = (error: unknown): never => {
    if (error instanceof CheckpointError) throw error;
    throw new CheckpointError(`${destination.name} could not be written: ${rootCause(error)}`, { cause: error });
  };
  const [path] = await checkDestination(destination);
  const partial = await partialPath(path).catch(fail);
  const handles: FileHandle[] = [];
  const places = new Map<Declared, [FileHandle, number]>();

  async function create(): Promise<void> {
    const { bavail, bsize, blocks } = await files.statfs(dirname(path));
    const bytes = outputs.reduce((sum, { size }) => sum + size, 0);
    if (blocks > 0 && bytes > bavail * bsize)
      throw new Error(`it needs ${bytes} bytes, and the disk has space for ${bavail * bsize}`);
    if (destination.isFolder) await files.mkdir(partial);
    for (const { name, header, size, offsets = [] } of outputs) {
      const handle = await files.open(join(partial, name), "wx");
      handles.push(handle);
      await handle.truncate(size);
      await writeAt(handle, header, 0);
      for (const [tensor, offset] of offsets) places.set(tensor, [handle, offset]);
    }
  }

  try {
    await create().catch(fail);
    await fill(([tensor, at, bytes]) => {
      const [handle, offset] = places.get(tensor) as [FileHandle, number];
      return writeAt(handle, bytes, offset + at).catch(fail);
    });
    for (const handle of handles)
      await handle
        .sync()
        .then(() => handle.close())
        .catch(fail);
    await moveIntoPlace(partial, destination).catch(fail);
  } finally {
    await Promise.allSettled(handles.map((handle) => handle.close()));
    await files.rm(partial, { recursive: true, force: true });
  }
}
