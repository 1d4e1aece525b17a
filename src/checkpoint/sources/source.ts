import { CheckpointError } from "../errors.ts";

/** A file that can be read by ranges. */
export interface ByteSource {
  /** For messages. */
  readonly name: string;
  readonly size: number;
  /** Where it lies on this machine, if it does. */
  readonly path?: string | undefined;
  /** Fills `into` from `offset` on. */
  read(offset: number, into: Uint8Array): Promise<void>;
  /** Says that most of it is about to be read, so that a remote file can be cached first. */
  prefetch?(): Promise<void>;
}

/** The place where a checkpoint's files lie. */
export interface Folder {
  /** For messages. */
  readonly name: string;
  /** Undefined if there is no such file. `name` is relative, with forward slashes. */
  open(name: string): Promise<ByteSource | undefined>;
  /** The files at its top, where they can be known. */
  list(): Promise<string[]>;
  close(): Promise<void>;
}

/** The most bytes in a config, an index or a tokenizer. */
const MAX_WHOLE_BYTES = 2 ** 28;

export async function readBytes(file: ByteSource, offset: number, length: number): Promise<Uint8Array> {
  const bytes = new Uint8Array(length);
  await file.read(offset, bytes);
  return bytes;
}

export async function readWhole(file: ByteSource): Promise<Uint8Array> {
  if (file.size > MAX_WHOLE_BYTES) throw new CheckpointError(`${file.name} has over ${MAX_WHOLE_BYTES} bytes`);
  await file.prefetch?.();
  return readBytes(file, 0, file.size);
}

/** Whether a name from a file stays inside the folder, as a path and as a URL, on any system. */
export function isInside(name: string): boolean {
  return !/[\\:\0]/.test(name) && name.split("/").every((part) => part !== "" && part !== "." && part !== "..");
}
