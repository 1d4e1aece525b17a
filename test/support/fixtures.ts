import { fileURLToPath } from "node:url";
import { openFile } from "../../src/checkpoint/file.ts";
import { listSafetensors } from "../../src/checkpoint/safetensors.ts";

const ARRAYS = { F32: Float32Array, U8: Uint8Array, U16: Uint16Array, BF16: Uint16Array };

export function fixturePath(name) {
  return fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
}

/** Every tensor of a fixture, as `{ shape, data }` by name. */
export async function readFixture(name) {
  const file = await openFile(fixturePath(name));
  const tensors = {};
  for (const { name, dtype, shape, offset, byteLength } of await listSafetensors(file)) {
    tensors[name] = { shape, data: new ARRAYS[dtype]((await file.read(offset, byteLength)).buffer) };
  }
  await file.close();
  return tensors;
}
