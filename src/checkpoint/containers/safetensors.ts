// The safetensors container: a little-endian u64 length, that much JSON naming each tensor's byte range, then the data.

import { CheckpointError, Fault, quote } from "../errors.ts";
import { isRecord, type Json } from "../json.ts";
import { type ByteSource, readBytes } from "../sources/source.ts";
import { countOf, type Declared, type Stored } from "./stored.ts";

export interface Safetensors {
  /** In file order. */
  readonly tensors: readonly Stored[];
  readonly metadata: Readonly<Record<string, string>>;
}

const MAX_HEADER_BYTES = 100_000_000;
const MAX_RANK = 32;
const DTYPES_BY_BITS = {
  4: ["F4"],
  6: ["F6_E2M3", "F6_E3M2"],
  8: ["BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"],
  16: ["I16", "U16", "F16", "BF16"],
  32: ["I32", "U32", "F32"],
  64: ["I64", "U64", "F64", "C64"],
};
export const DTYPE_BITS: ReadonlyMap<string, number> = new Map(
  Object.entries(DTYPES_BY_BITS).flatMap(([bits, dtypes]) => dtypes.map((dtype) => [dtype, Number(bits)])),
);

export function isSizeList(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((size) => Number.isSafeInteger(size) && size >= 0);
}

function parseEntry(file: ByteSource, name: string, fields: unknown, dataStart: number): Stored {
  const fault = (cause: string): Fault => new Fault(`tensor ${quote(name)} ${cause}`);
  if (!isRecord(fields)) throw fault("has no description");
  const { dtype, shape, data_offsets: range } = fields;
  const bits = DTYPE_BITS.get(dtype);
  if (bits === undefined)
    throw fault(`has the unknown dtype ${typeof dtype === "string" ? quote(dtype) : typeof dtype}`);
  if (!isSizeList(shape) || shape.length > MAX_RANK)
    throw fault("has a shape that is not a short list of whole numbers");
  if (!isSizeList(range) || range.length !== 2) throw fault("has no valid data_offsets");
  const byteLength = (countOf(shape) * bits) / 8;
  if (byteLength !== range[1] - range[0])
    throw fault(`needs ${byteLength} bytes for its shape, but has ${range[1] - range[0]}`);
  return { name, dtype, shape, file, offset: dataStart + range[0], byteLength };
}

/** The keys at the top of valid JSON. `JSON.parse` keeps only the last of those that are the same. */
function countKeys(json: Uint8Array): number {
  const [QUOTE, BACKSLASH, OPEN, CLOSE, COLON] = new TextEncoder().encode('"\\{}:');
  let [keys, depth, isInString] = [0, 0, false];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) at += Number(byte === BACKSLASH);
    else if (byte === OPEN || byte === CLOSE) depth += byte === OPEN ? 1 : -1;
    else if (byte === COLON && depth === 1) keys++;
  }
  return keys;
}

function parseHeader(bytes: Uint8Array): Json {
  let header: unknown;
  try {
    header = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw new Fault("its header is not JSON in UTF-8");
  }
  if (!isRecord(header)) throw new Fault("its header is not a JSON object");
  if (countKeys(bytes) !== Object.keys(header).length) throw new Fault("its header names a tensor twice");
  return header;
}

/** What is often found under a checkpoint's name, by its first eight bytes. */
const IMPOSTORS: [RegExp, string][] = [
  [/^version /, "it is a Git LFS pointer: run git lfs pull"],
  [/^\s*<(!doc|html)/i, "it is a web page"],
  [/^PK/, "it is a zip archive, as PyTorch's .bin and .pt files are"],
  [/^/, "it does not begin with the length of a header"],
];

async function readHeader(file: ByteSource): Promise<Safetensors> {
  if (file.size < 8) throw new Fault(`it has only ${file.size} bytes`);
  const start = await readBytes(file, 0, 8);
  const headerBytes = new DataView(start.buffer).getBigUint64(0, true);
  if (headerBytes > MAX_HEADER_BYTES)
    throw new Fault(IMPOSTORS.find(([pattern]) => pattern.test(new TextDecoder().decode(start)))?.[1]);
  const dataStart = 8 + Number(headerBytes);
  if (dataStart > file.size) throw new Fault("it ends inside its header, so it may be an unfinished download");

  const { __metadata__: metadata, ...fields } = parseHeader(await readBytes(file, 8, dataStart - 8));
  if (metadata != null && !(isRecord(metadata) && Object.values(metadata).every((text) => typeof text === "string")))
    throw new Fault("its __metadata__ holds something other than strings");
  const tensors = Object.entries(fields).map(([name, entry]) => parseEntry(file, name, entry, dataStart));
  tensors.sort((a, b) => a.offset - b.offset || a.byteLength - b.byteLength);

  let end = dataStart;
  for (const { name, offset, byteLength } of tensors) {
    if (offset !== end) throw new Fault(`tensor ${quote(name)} does not start where the one before it ends`);
    end += byteLength;
  }
  if (end > file.size) throw new Fault(`it is ${end - file.size} bytes short, so it may be an unfinished download`);
  if (end < file.size) throw new Fault(`it has ${file.size - end} bytes after its last tensor`);
  return { tensors, metadata: metadata ?? {} };
}

/** Reads and checks the header alone. */
export function readSafetensors(file: ByteSource): Promise<Safetensors> {
  return readHeader(file).catch((error) => {
    throw error instanceof Fault
      ? new CheckpointError(`${file.name} is not a valid safetensors file: ${error.message}`)
      : error;
  });
}

export function declare(name: string, dtype: string, shape: readonly number[]): Declared {
  return { name, dtype, shape, byteLength: (countOf(shape) * (DTYPE_BITS.get(dtype) as number)) / 8 };
}

/** A file's header, and each tensor's place. Wider types come first and the header is padded, which aligns them all. */
export function planSafetensors(
  tensors: readonly Declared[],
  metadata: Record<string, string>,
): { header: Uint8Array; offsets: Map<Declared, number>; size: number } {
  const bitsOf = ({ dtype }: Declared): number => DTYPE_BITS.get(dtype) as number;
  const sorted = tensors.toSorted((a, b) => bitsOf(b) - bitsOf(a) || (a.name < b.name ? -1 : 1));
  let end = 0;
  const entries = sorted.map(({ name, dtype, shape, byteLength }) => {
    end += byteLength;
    return [name, { dtype, shape, data_offsets: [end - byteLength, end] }] as const;
  });
  const json = new TextEncoder().encode(JSON.stringify(Object.fromEntries([["__metadata__", metadata], ...entries])));
  const header = new Uint8Array(8 + 8 * Math.ceil(json.length / 8)).fill(0x20);
  new DataView(header.buffer).setBigUint64(0, BigInt(header.length - 8), true);
  header.set(json, 8);
  const offsets = new Map(sorted.map((tensor, index) => [tensor, header.length + entries[index][1].data_offsets[0]]));
  return { header, offsets, size: header.length + end };
}
