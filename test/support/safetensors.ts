import { listSafetensors } from "../../src/checkpoint/safetensors.ts";

const ARRAYS = { F32: Float32Array, U8: Uint8Array, U16: Uint16Array, BF16: Uint16Array };

/** Every tensor in a file's bytes, as `{ shape, data }` by name. */
export async function tensorsOf(bytes) {
  const read = async (offset, length) => new Uint8Array(bytes.subarray(offset, offset + length));
  const tensors = {};
  for (const entry of await listSafetensors({ name: "a fixture", size: bytes.length, read })) {
    const { buffer } = await read(entry.offset, entry.byteLength);
    tensors[entry.name] = { shape: entry.shape, data: new ARRAYS[entry.dtype](buffer) };
  }
  return tensors;
}
