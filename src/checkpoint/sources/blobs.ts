import { CheckpointError, rootCause } from "../errors.ts";
import type { ByteSource, Folder } from "./source.ts";

export type InMemory = Blob | ArrayBufferLike | ArrayBufferView;

export function isInMemory(value: unknown): value is InMemory {
  return (
    value instanceof Blob || ArrayBuffer.isView(value) || /ArrayBuffer]$/.test(Object.prototype.toString.call(value))
  );
}

export function inMemorySource(data: InMemory, name: string): ByteSource {
  if (!(data instanceof Blob)) {
    const bytes = ArrayBuffer.isView(data)
      ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
      : new Uint8Array(data);
    return {
      name,
      size: bytes.length,
      read: async (offset, into) => into.set(bytes.subarray(offset, offset + into.length)),
    };
  }
  return {
    name,
    size: data.size,
    async read(offset, into) {
      const bytes = await data
        .slice(offset, offset + into.length)
        .arrayBuffer()
        .catch(rootCause);
      if (typeof bytes === "string" || bytes.byteLength < into.length)
        throw new CheckpointError(`${name} could not be read: ${typeof bytes === "string" ? bytes : "it has changed"}`);
      into.set(new Uint8Array(bytes));
    },
  };
}

/** Files that were given one by one, by name. `owners` are closed with it. */
export function folderOf(files: ReadonlyMap<string, ByteSource>, owners: readonly Folder[] = []): Folder {
  return {
    name: "the list of files",
    open: async (name) => files.get(name),
    list: async () => [...files.keys()],
    close: async () => void (await Promise.all(owners.map((owner) => owner.close()))),
  };
}
