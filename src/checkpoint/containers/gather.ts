// From a place to the tensors in it: which files are the checkpoint, and what their headers say.

import { CheckpointError, quote } from "../errors.ts";
import { isRecord, type Json, parseJson, readJson } from "../json.ts";
import type { Place } from "../sources/locate.ts";
import { type ByteSource, type Folder, isInside } from "../sources/source.ts";
import { type Gguf, isGguf, readGguf } from "./gguf.ts";
import { readSafetensors } from "./safetensors.ts";
import type { Stored } from "./stored.ts";

export interface Contents {
  readonly files: readonly ByteSource[];
  readonly stored: ReadonlyMap<string, Stored>;
  /** Of all the safetensors files together. */
  readonly metadata: ReadonlyMap<string, string>;
  /** Set for GGUF alone. */
  readonly gguf?: Gguf["metadata"];
  /** Tensors that the index puts in files which are not there, with the names of those. */
  readonly absent?: ReadonlyMap<string, string>;
  /** Set if the files' names show that there are more shards. */
  readonly shortfall?: string | undefined;
}

const [INDEX, SINGLE] = ["model.safetensors.index.json", "model.safetensors"];
const isIndexName = (name: string): boolean => /\.safetensors\.index\.json$/i.test(name);
/** Not the "._" files that macOS leaves on other file systems. */
const isWeightsName = (name: string): boolean => /\.(safetensors|gguf)$/i.test(name) && !name.startsWith("._");

const SHARD = /^(.*)-\d+-of-(\d+)\.safetensors$/i;

function shortfallOf(folder: Folder, names: readonly string[]): string | undefined {
  const shards = names.filter((name) => SHARD.test(name));
  const total = Number(shards[0]?.match(SHARD)?.[2]);
  return shards.length < total
    ? `${folder.name}: ${quote(shards[0])} is one of ${total} shards, and the others did not come with it`
    : undefined;
}

async function mustOpen(folder: Folder, name: string): Promise<ByteSource> {
  const file = await folder.open(name);
  if (!file) throw new CheckpointError(`${folder.name} has no file ${quote(name)}`);
  return file;
}

function byName(tensors: readonly Stored[]): Map<string, Stored> {
  const stored = new Map<string, Stored>();
  for (const tensor of tensors) {
    const first = stored.get(tensor.name);
    if (first)
      throw new CheckpointError(
        `tensor ${quote(tensor.name)} is in ${first.file.name}, and again in ${tensor.file.name}`,
      );
    stored.set(tensor.name, tensor);
  }
  return stored;
}

/** A few at a time, as a model may have hundreds of shards on a server. */
async function inBatches<Item, Result>(
  items: readonly Item[],
  use: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let start = 0; start < items.length; start += 8) {
    // All must settle, so that nothing is opened after a failure has closed the folder.
    for (const outcome of await Promise.allSettled(items.slice(start, start + 8).map(use))) {
      if (outcome.status === "rejected") throw outcome.reason;
      results.push(outcome.value);
    }
  }
  return results;
}

async function gatherSafetensors(files: readonly ByteSource[]): Promise<Contents> {
  const headers = await inBatches(files, readSafetensors);
  const metadata = new Map(headers.flatMap((header) => Object.entries(header.metadata)));
  return { files, stored: byName(headers.flatMap(({ tensors }) => tensors)), metadata };
}

function shardsOf(index: Json, indexName: string): Map<string, string> {
  if (!isRecord(index.weight_map)) throw new CheckpointError(`${indexName} has no weight_map, so it is not an index`);
  const shards = new Map<string, string>(Object.entries(index.weight_map));
  for (const [name, shard] of shards) {
    if (typeof shard !== "string" || !isInside(shard))
      throw new CheckpointError(
        `${indexName} puts tensor ${quote(name)} in ${quote(shard)}, outside the checkpoint's folder`,
      );
  }
  return shards;
}

/** With `mayLack`, shards that are not there only make their tensors absent. */
async function gatherShards(folder: Folder, shards: Map<string, string>, mayLack = false): Promise<Contents> {
  const names = [...new Set(shards.values())].sort();
  const files = await inBatches(names, (name) => (mayLack ? folder.open(name) : mustOpen(folder, name)));
  const contents = await gatherSafetensors(files.filter((file) => file !== undefined));
  const absent = new Map([...shards].filter(([name]) => !contents.stored.has(name)));
  for (const [name, shard] of absent) {
    const file = files[names.indexOf(shard)];
    if (file) throw new CheckpointError(`${file.name} lacks tensor ${quote(name)}, which the index puts there`);
  }
  return { ...contents, absent };
}

async function gatherGguf(
  folder: Folder,
  name: string,
  file: ByteSource,
  given?: readonly ByteSource[],
): Promise<Contents> {
  const first = await readGguf(file);
  const numberOf = (part: Gguf, key: string, otherwise: number): number =>
    Number(part.metadata.get(key)?.value ?? otherwise);
  const count = numberOf(first, "split.count", 1) || 1;
  const split = /^(?<prefix>.*)-\d{5}-of-(?<total>\d{5})(?<extension>\.gguf)$/i.exec(name)?.groups;
  if (!given && count !== 1 && Number(split?.total) !== count)
    throw new CheckpointError(
      `${file.name} is one of ${count} parts, which must all be given or be named like x-00001-of-00002.gguf`,
    );
  const partName = (index: number): string =>
    `${split?.prefix}-${String(index + 1).padStart(5, "0")}-of-${split?.total}${split?.extension}`;
  const open = (index: number) =>
    count === 1 || partName(index) === name ? Promise.resolve(file) : mustOpen(folder, partName(index));
  const files = given ?? (await inBatches([...Array(count).keys()], open));
  const parts = await inBatches(files, async (each) => (each === file ? first : readGguf(each)));
  parts.sort((a, b) => numberOf(a, "split.no", 0) - numberOf(b, "split.no", 0));
  const stored = byName(parts.flatMap(({ tensors }) => tensors));
  const isWhole = parts.every((part, index) => numberOf(part, "split.no", 0) === index);
  if (!isWhole || parts.length !== count || stored.size !== numberOf(first, "split.tensors.count", stored.size))
    throw new CheckpointError(`${file.name}: the files are not the ${count} parts of one model`);
  return { files, stored, metadata: new Map(), gguf: parts[0].metadata };
}

/** One file, and the shards or parts that belong with it. */
async function gatherFile(folder: Folder, name: string, file: ByteSource): Promise<Contents> {
  if (/\.json$/i.test(name)) return gatherShards(folder, shardsOf(await parseJson(file), file.name));
  if (/\.gguf$/i.test(name) || (await isGguf(file))) return gatherGguf(folder, name, file);
  const [, stem] = SHARD.exec(name) ?? [];
  const indexName = `${stem}.safetensors.index.json`;
  const index = stem === undefined ? undefined : await readJson(folder, indexName);
  const shards = index && shardsOf(index, indexName);
  if (shards && [...shards.values()].includes(name)) return gatherShards(folder, shards, true);
  return { ...(await gatherSafetensors([file])), shortfall: shortfallOf(folder, [name]) };
}

/** Files that are all one checkpoint, in any order, perhaps beside its config and tokenizer. */
async function gatherNames(folder: Folder, names: readonly string[]): Promise<Contents> {
  const indexes = names.filter(isIndexName);
  // A Blob that is no File has no name to go by.
  const chosen =
    indexes.length > 0 ? indexes : names.filter((name) => isWeightsName(name) || /^item \d+ of/.test(name));
  if (chosen.length === 0) {
    const lacks = names.length === 0 ? `no ${SINGLE} or index of one. Name the file` : "no .safetensors or .gguf file";
    throw new CheckpointError(`${folder.name} has ${lacks}`);
  }
  const families = new Set(chosen.map((name) => name.replace(/\d+(?=-of-\d+\.| of the list)/, "")));
  const isAmbiguous = families.size > 1 && chosen.some((name) => !/\.safetensors$/i.test(name));
  if (isAmbiguous)
    throw new CheckpointError(`${folder.name} has several checkpoints. Name one: ${quote(chosen.toSorted())}`);
  const shortfall = shortfallOf(folder, chosen);
  if (shortfall) throw new CheckpointError(shortfall);
  const files = await inBatches(chosen, (name) => mustOpen(folder, name));
  if (files.length === 1) return gatherFile(folder, chosen[0], files[0]);
  return (await isGguf(files[0])) ? gatherGguf(folder, chosen[0], files[0], files) : gatherSafetensors(files);
}

export async function gather({ folder, named }: Place): Promise<Contents> {
  if (named.length > 1) return gatherNames(folder, named.includes(SINGLE) ? [SINGLE] : named);
  if (named.length === 1 && named[0] !== "config.json")
    return gatherFile(folder, named[0], await mustOpen(folder, named[0]));
  for (const name of [SINGLE, INDEX]) {
    const file = await folder.open(name);
    if (file) return gatherFile(folder, name, file);
  }
  return gatherNames(folder, await folder.list());
}
