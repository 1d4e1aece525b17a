// The GGUF container: typed metadata, a list of tensors, then aligned data. The header is parsed here, and not by
// @huggingface/gguf, which reads only URLs and paths and does not check a file against its size.

import { CheckpointError, Fault, quote } from "../errors.ts";
import { ggufPackage } from "../hugging-face.ts";
import { hasDisk } from "../sources/node.ts";
import { type ByteSource, readBytes } from "../sources/source.ts";
import { countOf, type Stored } from "./stored.ts";

type Scalar = number | bigint | boolean | string;
/** An array of numbers is a typed array. */
export type GgufValue = Scalar | ArrayLike<Scalar>;

export interface Gguf {
  readonly tensors: readonly Stored[];
  /** Each entry's value, and all its bytes. */
  readonly metadata: ReadonlyMap<string, { readonly value: GgufValue; readonly bytes: Uint8Array }>;
}

/** The values and the bytes in a block, and the id, for the types whose data is read. */
export const GGUF_BLOCKS: Readonly<Record<string, readonly [values: number, bytes: number, id: number]>> = {
  F32: [1, 4, 0],
  F16: [1, 2, 1],
  BF16: [1, 2, 30],
  F64: [1, 8, 28],
  I8: [1, 1, 24],
  I16: [1, 2, 25],
  I32: [1, 4, 26],
  I64: [1, 8, 27],
  Q8_0: [32, 34, 8],
  MXFP4: [32, 17, 39],
  NVFP4: [64, 36, 40],
};
const DTYPES = new Map(Object.entries(GGUF_BLOCKS).map(([dtype, [, , id]]) => [id, dtype]));
export const ValueType = { UINT32: 4, INT32: 5, FLOAT32: 6, BOOL: 7, STRING: 8, ARRAY: 9, UINT64: 10 };
export const DEFAULT_ALIGNMENT = 32;

const FIRST_READ_BYTES = 2 ** 18;
const MAX_HEADER_BYTES = 100_000_000;
/** Of entries, tensors, or the strings of an array. */
const MAX_COUNT = 2 ** 21;
/** By `ValueType`. */
const NUMBERS = [
  Uint8Array,
  Int8Array,
  Uint16Array,
  Int16Array,
  Uint32Array,
  Int32Array,
  Float32Array,
  Uint8Array,
  undefined,
  undefined,
  BigUint64Array,
  BigInt64Array,
  Float64Array,
];

/** Thrown when the header goes on beyond what has been read of it. */
class NeedsMore {
  readonly end: number;

  constructor(end: number) {
    this.end = end;
  }
}

class Cursor {
  at = 4;
  readonly bytes: Uint8Array;
  readonly #view: DataView;
  readonly #fileSize: number;
  readonly #decoder = new TextDecoder("utf-8", { ignoreBOM: true });

  constructor(bytes: Uint8Array, fileSize: number) {
    this.bytes = bytes;
    this.#view = new DataView(bytes.buffer);
    this.#fileSize = fileSize;
  }

  /** Moves past so many bytes, and returns where they began. */
  skip(length: number): number {
    const end = this.at + length;
    if (end > this.#fileSize) throw new Fault("its header runs past the end of the file");
    if (end > MAX_HEADER_BYTES) throw new Fault(`its header is over ${MAX_HEADER_BYTES} bytes`);
    if (end > this.bytes.length) throw new NeedsMore(end);
    this.at = end;
    return end - length;
  }

  u32(): number {
    return this.#view.getUint32(this.skip(4), true);
  }

  /** Inexact beyond 2^53, where every use refuses it. */
  u64(): number {
    return this.u32() + 2 ** 32 * this.u32();
  }

  count(what: string): number {
    const count = this.u64();
    if (count > MAX_COUNT) throw new Fault(`it claims to have ${count} ${what}`);
    if (count > this.#fileSize / 8)
      throw new Fault(`it is too short for ${count} ${what}, so it may be an unfinished download`);
    return count;
  }

  string(): string {
    return this.#decoder.decode(this.bytes.subarray(this.skip(this.u64()), this.at));
  }

  value(key: string): GgufValue {
    const outer = this.u32();
    const isArray = outer === ValueType.ARRAY;
    const type = isArray ? this.u32() : outer;
    if (type === ValueType.STRING)
      return isArray ? Array.from({ length: this.count("strings") }, () => this.string()) : this.string();
    const Numbers = NUMBERS[type];
    if (!Numbers) throw new Fault(`key ${quote(key)} has the unknown type ${type}`);
    const start = this.skip((isArray ? this.u64() : 1) * Numbers.BYTES_PER_ELEMENT);
    const numbers = new Numbers(this.bytes.slice(start, this.at).buffer);
    if (isArray) return numbers;
    return type === ValueType.BOOL ? numbers[0] !== 0 : numbers[0];
  }
}

function parseMetadata(cursor: Cursor, count: number): Gguf["metadata"] {
  const metadata = new Map<string, { value: GgufValue; bytes: Uint8Array }>();
  for (let index = 0; index < count; index++) {
    const start = cursor.at;
    const key = cursor.string();
    if (metadata.has(key)) throw new Fault(`it has the key ${quote(key)} twice`);
    metadata.set(key, { value: cursor.value(key), bytes: cursor.bytes.subarray(start, cursor.at) });
  }
  return metadata;
}

/** `offset` is from the start of the data, and `byteLength` is NaN for a type of unknown size. */
function parseTensor(cursor: Cursor, file: ByteSource, typeNames: Record<number, string>): Stored {
  const name = cursor.string();
  const fault = (cause: string): Fault => new Fault(`tensor ${quote(name)} ${cause}`);
  const rank = cursor.u32();
  if (rank > 4) throw fault(`has ${rank} dimensions`);
  const shape = Array.from({ length: rank }, () => cursor.u64()).reverse();
  if (![...shape, countOf(shape)].every(Number.isSafeInteger)) throw fault(`has the impossible shape ${quote(shape)}`);
  const type = cursor.u32();
  const dtype = DTYPES.get(type) ?? typeNames[type] ?? `type ${type}`;
  const [values, bytes] = GGUF_BLOCKS[dtype] ?? [1, Number.NaN];
  if ((shape.at(-1) ?? 1) % values !== 0) throw fault(`has rows that are not whole ${dtype} blocks of ${values}`);
  return { name, dtype, shape, file, offset: cursor.u64(), byteLength: (countOf(shape) / values) * bytes };
}

export function padTo(alignment: number, bytes: number): number {
  return Math.ceil(bytes / alignment) * alignment;
}

function parse(bytes: Uint8Array, file: ByteSource, typeNames: Record<number, string>): Gguf {
  const cursor = new Cursor(bytes, file.size);
  const version = cursor.u32();
  if (version !== 2 && version !== 3)
    throw new Fault(
      version % 2 ** 24 === 0 && version > 0 ? "it is big-endian" : `it has version ${version}, not 2 or 3`,
    );
  const tensorCount = cursor.count("tensors");
  const metadata = parseMetadata(cursor, cursor.count("keys"));
  const listed = Array.from({ length: tensorCount }, () => parseTensor(cursor, file, typeNames));
  const alignment = metadata.get("general.alignment")?.value ?? DEFAULT_ALIGNMENT;
  if (typeof alignment !== "number" || !(alignment >= 1) || !Number.isInteger(Math.log2(alignment)))
    throw new Fault("its general.alignment is not a power of two");

  const dataStart = padTo(alignment, cursor.at);
  const dataBytes = Math.max(0, file.size - dataStart);
  let end = 0;
  const tensors = listed.map((tensor, index): Stored => {
    const { name, offset } = tensor;
    if (offset !== padTo(alignment, end))
      throw new Fault(`tensor ${quote(name)} does not start where the one before it ends`);
    const room = Math.max(0, (listed[index + 1]?.offset ?? dataBytes) - offset);
    const byteLength = Number.isNaN(tensor.byteLength) ? room : tensor.byteLength;
    end = offset + byteLength;
    if (end > dataBytes) throw new Fault(`it ends inside tensor ${quote(name)}, so it may be an unfinished download`);
    return { ...tensor, offset: dataStart + offset, byteLength };
  });
  return { tensors, metadata };
}

export async function isGguf(file: ByteSource): Promise<boolean> {
  return file.size >= 4 && String.fromCharCode(...(await readBytes(file, 0, 4))) === "GGUF";
}

/** Reads and checks the header alone. Its length is not stated, so more is read until it parses. */
export async function readGguf(file: ByteSource): Promise<Gguf> {
  const typeNames = hasDisk() ? (await ggufPackage()).GGMLQuantizationType : {};
  let bytes = new Uint8Array(0);
  for (let wanted = FIRST_READ_BYTES; ; ) {
    const longer = new Uint8Array(Math.min(wanted, file.size, MAX_HEADER_BYTES));
    longer.set(bytes);
    await file.read(bytes.length, longer.subarray(bytes.length));
    bytes = longer;
    try {
      if (String.fromCharCode(...bytes.subarray(0, 4)) !== "GGUF") throw new Fault('it does not begin with "GGUF"');
      return parse(bytes, file, typeNames);
    } catch (error) {
      if (error instanceof Fault) throw new CheckpointError(`${file.name} is not a valid GGUF file: ${error.message}`);
      if (!(error instanceof NeedsMore)) throw error;
      wanted = Math.max(4 * bytes.length, error.end);
    }
  }
}
