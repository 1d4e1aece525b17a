import { open } from "node:fs/promises";
import type { ByteSource } from "./safetensors.ts";

export interface OpenFile extends ByteSource {
  close(): Promise<void>;
}

export async function openFile(path: string): Promise<OpenFile> {
  const handle = await open(path);
  const stats = await handle.stat();
  if (!stats.isFile()) {
    await handle.close();
    throw new Error(
      `${path} is ${stats.isDirectory() ? "a folder: name a .safetensors file in it" : "not a regular file"}`,
    );
  }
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
