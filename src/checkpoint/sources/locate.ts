import { wrongType } from "../../core/arguments.ts";
import { CheckpointError, quote } from "../errors.ts";
import { folderOf, type InMemory, inMemorySource, isInMemory } from "./blobs.ts";
import { locatePath } from "./file.ts";
import { locateUrl } from "./http.ts";
import { type HubOptions, locateOnHub } from "./hub.ts";
import { hasDisk, nodeModule } from "./node.ts";
import type { ByteSource, Folder } from "./source.ts";

type Item = string | URL | InMemory;
/** A path, a URL, `hf:owner/name`, a `Blob` or `File`, bytes, or a list of files. */
export type Source = Item | Iterable<Item>;

/** A folder, and the files in it that were named. With none named, the folder itself is the source. */
export interface Place {
  readonly folder: Folder;
  readonly named: readonly string[];
}

const EXPECTED = "a path, a URL, hf:owner/name, a Blob, bytes or a list of them";

function urlOf(source: string): URL {
  try {
    // In a browser, a path is a URL relative to the page.
    return new URL(source, hasDisk() ? undefined : location.href);
  } catch {
    throw new CheckpointError(`${quote(source)} is not a valid URL`);
  }
}

async function locateItem(
  item: unknown,
  index: number,
  signal: AbortSignal,
  options: HubOptions,
): Promise<[Folder, string?]> {
  if (isInMemory(item)) {
    const name = (item as File).name || (index < 0 ? "the data" : `item ${index} of the list`);
    return [folderOf(new Map([[name, inMemorySource(item, name)]])), name];
  }
  if (item === "" || (typeof item !== "string" && !(item instanceof URL))) throw wrongType("source", EXPECTED, item);
  const text = String(item);
  if (/^hf:/i.test(text)) return locateOnHub(text, signal, options);
  if (/^file:/i.test(text)) return locatePath(nodeModule("url", "reading a file: URL").fileURLToPath(text));
  const isPath = !/^https?:/i.test(text) && hasDisk();
  return isPath ? locatePath(text) : locateUrl(urlOf(text), { headers: {}, signal });
}

export async function locate(source: Source, signal: AbortSignal, options: HubOptions): Promise<Place> {
  const isList = typeof source === "object" && source !== null && !isInMemory(source) && Symbol.iterator in source;
  const items: unknown[] = isList ? [...(source as Iterable<Item>)] : [source];
  if (items.length === 0) throw wrongType("source", EXPECTED, items);
  if (items.length === 1) {
    const [folder, name] = await locateItem(items[0], -1, signal, options);
    return { folder, named: name === undefined ? [] : [name] };
  }
  const files = new Map<string, ByteSource>();
  const owners: Folder[] = [];
  const folder = folderOf(files, owners);
  try {
    for (const [index, item] of items.entries()) {
      const [owner, name] = await locateItem(item, index, signal, options);
      owners.push(owner);
      const file = name === undefined ? undefined : await owner.open(name);
      if (!name || !file) throw new CheckpointError(`a list must be of files, and ${quote(String(item))} is not one`);
      if (files.has(name)) throw new CheckpointError(`the list has two files named ${quote(name)}`);
      files.set(name, file);
    }
  } catch (error) {
    await folder.close();
    throw error;
  }
  return { folder, named: [...files.keys()] };
}
