// Options and values that several commands take.

import { InvalidArgumentError, Option } from "commander";
import {
  type Block,
  FORMAT_NAMES,
  FORMATS,
  type Format,
  type FormatName,
  type ScaleRuleName,
} from "../formats/formats.ts";
import { printable } from "./terminal.ts";

export function parseCount(text: string): number {
  const count = Number(text);
  if (!Number.isSafeInteger(count) || count < 1)
    throw new InvalidArgumentError("It must be a whole number, 1 or more.");
  return count;
}

/** A parser of items separated by commas, in any letter case. Repeats are dropped. */
export function listOf<Item>(parse: (item: string) => Item): (text: string) => Item[] {
  return (text) => [...new Set(text.split(",").map((item) => item.trim().toLowerCase()))].map(parse);
}

/** `kind` names the choices, in the plural. */
export function oneOf<Name extends string>(names: readonly Name[], kind: string): (text: string) => Name {
  return (text) => {
    if (names.includes(text as Name)) return text as Name;
    throw new InvalidArgumentError(
      `${printable(JSON.stringify(text))} is not one. The ${kind} are ${names.join(", ")}.`,
    );
  };
}

/** Two counts such as 128x128, or undefined. */
export function parseSides(text: string): [number, number] | undefined {
  const sides = /^([1-9]\d{0,7})x([1-9]\d{0,7})$/.exec(text);
  return sides ? [Number(sides[1]), Number(sides[2])] : undefined;
}

export function formatsOption(defaults: readonly FormatName[], described: string = defaults.join()): Option {
  return new Option("--formats <list>", `formats, separated by commas: ${FORMAT_NAMES.join(", ")}`)
    .argParser(listOf(oneOf(FORMAT_NAMES, "formats")))
    .default(defaults, described);
}

export function simdOption(): Option {
  return new Option("--simd <build>", "kernels to use").choices(["auto", "plain", "relaxed"]).default("auto");
}

function parseBlock(text: string): Block {
  const name = text.trim().toLowerCase();
  if (name === "row" || name === "tensor") return name;
  const sides = parseSides(name);
  if (!sides)
    throw new InvalidArgumentError("It must be row, tensor, or rows and columns from 1 to 99999999, such as 128x128.");
  return sides;
}

export function rulesOf(formats: readonly Format[]): ScaleRuleName[] {
  return [...new Set(formats.flatMap(({ scaleRules }) => scaleRules))];
}

export function scaleOption(description: string): Option {
  return new Option("--scale <rule>", description).choices(rulesOf(Object.values(FORMATS)));
}

export function blockOption(): Option {
  return new Option("--block <block>", "for FP8 and HiF8: row (default), tensor, or such as 128x128").argParser(
    parseBlock,
  );
}

export function threadsOption(): Option {
  return new Option("--threads <count>", "threads (default: the cores available, at most 8)").argParser(parseCount);
}

/** A name, and a block as the options spell it. */
export function describeRecipe(name: string | undefined, block: Block | undefined): string {
  return [name, typeof block === "object" ? block.join("x") : block].filter(Boolean).join(", ");
}

export const SOURCE_HELP = "a safetensors or GGUF file, an index, a folder, a URL, or hf:owner/name";
