import { CheckpointError, rootCause } from "./errors.ts";
import { type ByteSource, type Folder, readWhole } from "./sources/source.ts";

/** An object from a file. Nothing about its fields is known until it is checked. */
// biome-ignore lint/suspicious/noExplicitAny: configs are probed with optional chains.
export type Json = Record<string, any>;

export function isRecord(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export async function parseJson(file: ByteSource): Promise<Json> {
  const text = new TextDecoder().decode(await readWhole(file));
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new CheckpointError(`${file.name} is not JSON in UTF-8: ${rootCause(error)}`);
  }
  if (!isRecord(value)) throw new CheckpointError(`${file.name} is not a JSON object`);
  return value;
}

/** Undefined if the folder has no such file. */
export async function readJson(folder: Folder, name: string): Promise<Json | undefined> {
  const file = await folder.open(name);
  return file && parseJson(file);
}
