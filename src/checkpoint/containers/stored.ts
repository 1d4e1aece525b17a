import type { ByteSource } from "../sources/source.ts";

/** A tensor as a container lists it. */
export interface Stored {
  readonly name: string;
  /** The container's own name for the type. */
  readonly dtype: string;
  /** Slowest first. */
  readonly shape: readonly number[];
  readonly file: ByteSource;
  /** From the start of the file. It need not be aligned. */
  readonly offset: number;
  readonly byteLength: number;
}

/** A tensor that is to be written. */
export type Declared = Pick<Stored, "name" | "dtype" | "shape" | "byteLength">;

/** Gives room for so many bytes, aligned for any array. */
export type Allocate = (bytes: number) => Uint8Array;

export const allocateNew: Allocate = (bytes) => new Uint8Array(bytes);

/** Bytes `begin` to `end` of a tensor. */
export async function readStored(
  { file, offset, byteLength }: Stored,
  begin = 0,
  end: number = byteLength,
  allocate: Allocate = allocateNew,
): Promise<Uint8Array> {
  const bytes = allocate(end - begin);
  await file.read(offset + begin, bytes);
  return bytes;
}

export function countOf(shape: readonly number[]): number {
  return shape.includes(0) ? 0 : shape.reduce((product, size) => product * size, 1);
}

export function bytesOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** Aligned bytes as another kind of array. */
export function viewAs<View>(
  type: { new (buffer: ArrayBuffer, offset: number, length: number): View; BYTES_PER_ELEMENT: number },
  bytes: Uint8Array,
): View {
  return new type(bytes.buffer as ArrayBuffer, bytes.byteOffset, bytes.length / type.BYTES_PER_ELEMENT);
}
