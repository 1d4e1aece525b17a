import { CheckpointError, rootCause } from "./errors.ts";
import { type ByteSource, type Folder, readWhole } from "./sources/source.ts";

/** An object from a file. Nothing about its fields is known until it is checked. */
// biome-ignore lint/suspicious/noExplicitAny: configs are probed with optional chains.
export type Json = Record<string, any>;

export function isRecord(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** `prepare` may change the text first. */
export async function parseJson(file: ByteSource, prepare = (text: string): string => text): Promise<Json> {
  const text = new TextDecoder().decode(await readWhole(file));
  let value: unknown;
  try {
    value = JSON.parse(prepare(text));
  } catch (error) {
    throw new CheckpointError(`${file.name} is not JSON in UTF-8: ${rootCause(error)}`);
  }
  if (!isRecord(value)) throw new CheckpointError(`${file.name} is not a JSON object`);
  return value;
}

/** Undefined if the folder has no such file. */
export async function readJson(
  folder: Folder,
  name: string,
  prepare?: (text: string) => string,
): Promise<Json | undefined> {
  const file = await folder.open(name);
  return file && parseJson(file, prepare);
}

/** Replaces each number outside strings, Python's `Infinity` and `NaN` among them. */
function mapNumbers(text: string, replace: (number: string) => string): string {
  const token = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?(?:\d[\d.eE+-]*|Infinity)|NaN/gs;
  return text.replace(token, (found) => (found.startsWith('"') ? found : replace(found)));
}

/** For `prepare`: what Python writes, as JSON. */
export function fromPython(text: string): string {
  return mapNumbers(text, (number) => number.replace("Infinity", "1e999").replace("NaN", "null"));
}

/** For `prepare`: numbers become marked strings, which `stringify` writes back as they were. To Python, 7.0 is not 7. */
export function keepNumbers(text: string): string {
  return mapNumbers(text, (number) => `"\\u0000number ${number}"`);
}

export function stringify(value: object): string {
  return `${JSON.stringify(value, null, 2).replace(/"\\u0000number ([\w.+-]+)"/g, "$1")}\n`;
}
