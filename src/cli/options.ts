// Options and values that several commands take.

import { type Command, InvalidArgumentError, Option } from "commander";
import { ACTIVATIONS } from "../core/matmul.ts";
import {
  type Block,
  FORMAT_NAMES,
  FORMATS,
  type Format,
  type FormatName,
  type ScaleRuleName,
} from "../formats/formats.ts";
import { KV_CACHE_FORMATS } from "../llm/kv-cache.ts";
import { printable } from "./terminal.ts";

export function parseCount(text: string): number {
  const count = Number(text);
  if (!Number.isSafeInteger(count) || count < 1)
    throw new InvalidArgumentError("It must be a whole number, 1 or more.");
  return count;
}

/** A parser of numbers from 0 to `most`. */
export function numberUpTo(most: number, isWhole = false): (text: string) => number {
  return (text) => {
    const value = text.trim() === "" ? Number.NaN : Number(text);
    if (value >= 0 && value <= most && (!isWhole || Number.isInteger(value))) return value;
    throw new InvalidArgumentError(`It must be a ${isWhole ? "whole " : ""}number from 0 to ${most}.`);
  };
}

/** A parser of items separated by commas, in any letter case. Repeats are dropped. */
export function listOf<Item>(parse: (item: string) => Item): (text: string) => Item[] {
  return (text) => [...new Set(text.split(",").map((item) => item.trim().toLowerCase()))].map(parse);
}

/** A parser of a name in any letter case. `kind` names the choices, in the plural. */
export function oneOf<Name extends string>(names: readonly Name[], kind: string): (text: string) => Name {
  return (text) => {
    const name = text.trim().toLowerCase() as Name;
    if (names.includes(name)) return name;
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

export function formatOption(description: string): Option {
  return new Option("--format <name>", `${description} ${FORMAT_NAMES.join(", ")}`).argParser(
    oneOf(FORMAT_NAMES, "formats"),
  );
}

export function activationsOption(): Option {
  return new Option("--activations <mode>", "what matmul does with activations: auto, f32, bf16, int8 or a format")
    .argParser(oneOf(ACTIVATIONS, "modes"))
    .default("auto");
}

function kvCacheOption(): Option {
  return new Option("--kv-cache <format>", KV_CACHE_FORMATS.join(", "))
    .argParser(oneOf(KV_CACHE_FORMATS, "formats"))
    .default("f16");
}

/** For an option that may be given several times. */
export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function keepOption(): Option {
  return new Option(
    "--keep <pattern>",
    "leave these tensors in high precision too; * matches anything (repeatable)",
  ).argParser(repeated);
}

export function keepDefaultsOption(): Option {
  return new Option("--no-keep-defaults", "quantize embeddings, the output head and routers too");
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

function rulesOf(formats: readonly Format[]): ScaleRuleName[] {
  return [...new Set(formats.flatMap(({ scaleRules }) => scaleRules))];
}

export function scaleOption(description: string): Option {
  return new Option("--scale <rule>", description).choices(rulesOf(Object.values(FORMATS)));
}

export function weightScaleOption(): Option {
  return scaleOption("how scales are chosen, by default search where the format has it");
}

/** An option that applied to no format would give a table that looks like an answer. */
export function checkApplies(formats: readonly FormatName[], scale: ScaleRuleName | undefined, block: unknown): void {
  const chosen = formats.map((name) => FORMATS[name]);
  if (scale && !rulesOf(chosen).includes(scale))
    throw new Error(
      `--scale ${scale} is not a rule of ${formats.join(" or ")} (rules: ${rulesOf(chosen).join(", ") || "none"})`,
    );
  if (block && !chosen.some(({ scaling }) => scaling === "f32"))
    throw new Error(`--block cannot be chosen for ${formats.join(" or ")}`);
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

/** How to load a model, beside its format. */
export function addModelOptions(command: Command): Command {
  const options = [
    weightScaleOption,
    blockOption,
    keepOption,
    keepDefaultsOption,
    activationsOption,
    kvCacheOption,
    threadsOption,
  ];
  for (const option of options) command.addOption(option());
  return command;
}
