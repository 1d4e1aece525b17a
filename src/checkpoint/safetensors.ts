// The safetensors container: a little-endian u64 length, that much JSON naming each tensor's byte range, then the data.

/** Bytes that can be read by ranges. */
export interface ByteSource {
  readonly name: string;
  readonly size: number;
  /** A new array, alone in its buffer. */
  read(offset: number, length: number): Promise<Uint8Array>;
}

export interface SafetensorsEntry {
  readonly name: string;
  readonly dtype: string;
  readonly shape: readonly number[];
  /** From the start of the file. It need not be aligned. */
  readonly offset: number;
  readonly byteLength: number;
}

const MAX_HEADER_BYTES = 100_000_000;
const DTYPES_BY_BITS = {
  4: ["F4"],
  6: ["F6_E2M3", "F6_E3M2"],
  8: ["BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"],
  16: ["I16", "U16", "F16", "BF16"],
  32: ["I32", "U32", "F32"],
  64: ["I64", "U64", "F64", "C64"],
};
const DTYPE_BITS = new Map(
  Object.entries(DTYPES_BY_BITS).flatMap(([bits, dtypes]) => dtypes.map((dtype) => [dtype, Number(bits)])),
);

class Damage extends Error {}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isSizeList(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((size) => Number.isSafeInteger(size) && size >= 0);
}

function parseEntry(name: string, fields: unknown, dataStart: number): SafetensorsEntry {
  const damage = (cause: string): Damage => new Damage(`tensor ${JSON.stringify(name)} ${cause}`);
  if (!isRecord(fields)) throw damage("has no description");
  const { dtype, shape, data_offsets: range } = fields;
  const bits = DTYPE_BITS.get(dtype as string);
  if (bits === undefined) throw damage(`has the unknown dtype ${JSON.stringify(dtype)}`);
  if (!isSizeList(shape)) throw damage("has a shape that is not a list of whole numbers");
  if (!isSizeList(range) || range.length !== 2) throw damage("has no valid data_offsets");
  const byteLength = shape.reduce((product, size) => product * size, bits) / 8;
  if (byteLength !== range[1] - range[0]) {
    throw damage(`needs ${byteLength} bytes for its shape, but has ${range[1] - range[0]}`);
  }
  return { name, dtype: dtype as string, shape, offset: dataStart + range[0], byteLength };
}

function parseHeader(bytes: Uint8Array): Record<string, unknown> {
  let header: unknown;
  try {
    header = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    throw new Damage("its header is not JSON in UTF-8");
  }
  if (!isRecord(header)) throw new Damage("its header is not a JSON object");
  return header;
}

async function readEntries(source: ByteSource): Promise<SafetensorsEntry[]> {
  if (source.size < 8) throw new Damage(`it has only ${source.size} bytes`);
  const headerBytes = new DataView((await source.read(0, 8)).buffer).getBigUint64(0, true);
  if (headerBytes > MAX_HEADER_BYTES) throw new Damage("it does not begin with the length of a header");
  const dataStart = 8 + Number(headerBytes);
  if (dataStart > source.size) throw new Damage("it ends inside its header, so it may be an unfinished download");

  const { __metadata__: metadata, ...tensors } = parseHeader(await source.read(8, dataStart - 8));
  if (metadata != null && !(isRecord(metadata) && Object.values(metadata).every((text) => typeof text === "string"))) {
    throw new Damage("its __metadata__ holds something other than strings");
  }
  const entries = Object.entries(tensors).map(([name, fields]) => parseEntry(name, fields, dataStart));
  entries.sort((a, b) => a.offset - b.offset || a.byteLength - b.byteLength);

  let end = dataStart;
  for (const { name, offset, byteLength } of entries) {
    if (offset !== end) throw new Damage(`tensor ${JSON.stringify(name)} does not start where the one before it ends`);
    end += byteLength;
  }
  if (end > source.size)
    throw new Damage(`it is ${end - source.size} bytes short, so it may be an unfinished download`);
  if (end < source.size) throw new Damage(`it has ${source.size - end} bytes after its last tensor`);
  return entries;
}

/** Reads and checks the header alone. Entries come in file order. */
export async function listSafetensors(source: ByteSource): Promise<SafetensorsEntry[]> {
  try {
    return await readEntries(source);
  } catch (error) {
    throw error instanceof Damage
      ? new Error(`${source.name} is not a valid safetensors file: ${error.message}`)
      : error;
  }
}
