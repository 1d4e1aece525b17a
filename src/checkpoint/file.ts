import { open, stat } from "node:fs/promises";
import type { ByteSource } from "./safetensors.ts";

export interface OpenFile extends ByteSource {
  close(): Promise<void>;
}

export async function openFile(path: string): Promise<OpenFile> {
  // Before opening it, which for a named pipe would wait for a writer.
  const stats = await stat(path);
  if (stats.isDirectory()) throw new Error(`${path} is a folder: name a .safetensors file in it`);
  if (!stats.isFile()) throw new Error(`${path} is not a regular file`);
  const handle = await open(path);
  return {
    name: path,
    size: stats.size,
    async read(offset, length) {
      const bytes = new Uint8Array(length);
      for (let done = 0; done < length; ) {
        const { bytesRead } = await handle.read(bytes, done, Math.min(length - done, 2 ** 30), offset + done);
        if (bytesRead === 0) throw new Error(`${path} became shorter while it was being read`);
        done += bytesRead;
      }
      return bytes;
    },
    close: () => handle.close(),
  };
}
