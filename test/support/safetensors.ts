import { readSafetensors } from "../../src/checkpoint/containers/safetensors.ts";
import { readStored } from "../../src/checkpoint/containers/stored.ts";
import { inMemorySource } from "../../src/checkpoint/sources/blobs.ts";

const ARRAYS = { F32: Float32Array, U16: Uint16Array, BF16: Uint16Array, I32: Int32Array };

/** Every tensor in a file's bytes, as `{ dtype, shape, data }` by name. */
export async function tensorsOf(bytes) {
  const tensors = {};
  for (const stored of (await readSafetensors(inMemorySource(bytes, "a fixture"))).tensors) {
    const { name, dtype, shape } = stored;
    tensors[name] = { dtype, shape, data: new (ARRAYS[dtype] ?? Uint8Array)((await readStored(stored)).buffer) };
  }
  return tensors;
}

/** The reverse. The header is left unpadded, so the data is unaligned. */
export function safetensorsOf(tensors, metadata) {
  let end = 0;
  const entries = Object.entries(tensors).map(([name, { dtype, shape, data }]) => {
    end += data.byteLength;
    return [name, { dtype, shape, data_offsets: [end - data.byteLength, end] }];
  });
  const header = Buffer.from(JSON.stringify({ __metadata__: metadata, ...Object.fromEntries(entries) }));
  const pieces = [BigUint64Array.of(BigInt(header.length)), header, ...Object.values(tensors).map(({ data }) => data)];
  return Buffer.concat(pieces.map((piece) => Buffer.from(piece.buffer, piece.byteOffset, piece.byteLength)));
}
