import type { GGUFTypedMetadata } from "@huggingface/gguf";
import { DEFAULT_ALIGNMENT, GGUF_BLOCKS, padTo, ValueType } from "../containers/gguf.ts";
import { bytesOf, countOf, type Declared } from "../containers/stored.ts";
import { CheckpointError, quote } from "../errors.ts";
import { ggufPackage } from "../hugging-face.ts";
import type { Entries } from "./gguf-model.ts";
import type { OutputFile } from "./target.ts";

const MAX_NAME_BYTES = 63;
/** The magic, the version and two counts. */
const PREAMBLE_BYTES = 24;

export function declareGguf(name: string, dtype: string, shape: readonly number[]): Declared {
  const refuse = (cause: string): CheckpointError =>
    new CheckpointError(`tensor ${quote(name)} cannot go in a GGUF: ${cause}`);
  if (!Object.hasOwn(GGUF_BLOCKS, dtype)) throw refuse(`it is ${dtype}`);
  if (shape.length > 4) throw refuse(`it has ${shape.length} dimensions`);
  if (new TextEncoder().encode(name).length > MAX_NAME_BYTES) throw refuse(`its name is over ${MAX_NAME_BYTES} bytes`);
  const [values, bytes] = GGUF_BLOCKS[dtype];
  return { name, dtype, shape, byteLength: (countOf(shape) / values) * bytes };
}

const u32 = (value: number): Uint8Array => bytesOf(Uint32Array.of(value));
const u64 = (value: number): Uint8Array => bytesOf(BigUint64Array.of(BigInt(value)));

/** `copied` are entries as another file has them. */
export async function planGguf(
  entries: Entries,
  copied: readonly Uint8Array[],
  tensors: readonly Declared[],
): Promise<OutputFile> {
  const { serializeGgufMetadata } = await ggufPackage();
  const counts = {
    version: { type: ValueType.UINT32, value: 3 },
    tensor_count: { type: ValueType.UINT64, value: 0n },
  };
  const serialized = serializeGgufMetadata({ ...counts, ...entries } as unknown as GGUFTypedMetadata, { alignment: 1 });
  const chunks = [serialized.subarray(0, 8), u64(tensors.length), u64(Object.keys(entries).length + copied.length)];
  chunks.push(serialized.subarray(PREAMBLE_BYTES));
  let end = 0;
  const starts: number[] = [];
  const listed = tensors.flatMap(({ name, dtype, shape, byteLength }) => {
    const [start, text] = [end, new TextEncoder().encode(name)];
    starts.push(start);
    end += padTo(DEFAULT_ALIGNMENT, byteLength);
    return [
      u64(text.length),
      text,
      u32(shape.length),
      ...shape.toReversed().map(u64),
      u32(GGUF_BLOCKS[dtype][2]),
      u64(start),
    ];
  });
  const header = new Uint8Array(await new Blob([...chunks, ...copied, ...listed] as BlobPart[]).arrayBuffer());
  const dataStart = padTo(DEFAULT_ALIGNMENT, header.length);
  return {
    name: "",
    header,
    size: dataStart + end,
    offsets: new Map(tensors.map((tensor, index) => [tensor, dataStart + starts[index]])),
  };
}
