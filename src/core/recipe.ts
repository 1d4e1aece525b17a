// Checks on the options that say how a tensor is stored.

import { type Block, FORMAT_NAMES, FORMATS, type Format, type ScaleRuleName } from "../formats/formats.ts";
import { ScaleRule } from "../runtime/generated.ts";
import { checkChoice, checkInteger, outOfRange, wrongType } from "./arguments.ts";

export function checkFormat(name: string, format: unknown): Format {
  checkChoice(name, format, FORMAT_NAMES);
  return FORMATS[format];
}

/** Returns the block of a format that lets the caller choose it. */
export function checkBlock(name: string, block: unknown, format: Format): Block | undefined {
  if (format.scaling !== "f32") {
    if (block === undefined || block === format.block) return undefined;
    throw outOfRange(name, `${format.block ?? "left out"} for ${format.name}`, block);
  }
  if (block === undefined) return "row";
  if (block === "row" || block === "tensor") return block;
  if (!Array.isArray(block) || block.length !== 2) {
    const fault = typeof block === "string" || Array.isArray(block) ? outOfRange : wrongType;
    throw fault(name, `"row", "tensor" or [rows, columns] for ${format.name}`, block);
  }
  const [rows, columns] = block;
  checkInteger(`${name}[0]`, rows, 1, 2 ** 30);
  checkInteger(`${name}[1]`, columns, 1, 2 ** 30);
  return Object.freeze([rows, columns] as const);
}

export interface RoundingOptions {
  /** With `"stochastic"`, a value goes to either of its neighbours, so that on average it stays as it is. */
  readonly rounding?: "nearest" | "stochastic" | undefined;
  /** For that, from 0 to 2³² − 1. By default it is random. */
  readonly seed?: number | undefined;
}

export const ROUNDING_OPTIONS: readonly string[] = ["rounding", "seed"];

export function checkSeed(seed: number = Math.floor(Math.random() * 2 ** 32)): number {
  checkInteger("seed", seed, 0, 2 ** 32 - 1);
  return seed;
}

/** Returns the seed if rounding is stochastic. */
export function checkRounding({ rounding = "nearest", seed }: RoundingOptions, name = "rounding"): number | undefined {
  checkChoice(name, rounding, ["nearest", "stochastic"]);
  if (rounding === "stochastic") return checkSeed(seed);
  if (seed !== undefined) throw outOfRange("seed", 'left out unless rounding is "stochastic"', seed);
  return undefined;
}

/** The seed for one of a call's matrices or pieces. */
export function seedOfPart(seed: number | undefined, part: number): number | undefined {
  return seed === undefined ? undefined : seed + Math.imul(part, 0x9e3779b9);
}

/** The kernels' number for a format's default rule. */
export function defaultRule({ scaleRules }: Format): number {
  return ScaleRule[scaleRules[0] ?? "absmax"];
}

export function checkRule(scale: ScaleRuleName | undefined, format: Format, name = "scale"): number {
  if (scale === undefined) return defaultRule(format);
  if (format.scaleRules.length === 0) throw outOfRange(name, `left out for ${format.name}`, scale);
  checkChoice(`${name} for ${format.name}`, scale, format.scaleRules);
  return ScaleRule[scale];
}

/** Of choices that were made for several formats at once, those that this one has. */
export function choicesFor<Given>(
  { scaleRules, scaling }: Format,
  { scale, block }: { readonly scale?: ScaleRuleName | undefined; readonly block?: Given },
): { scale: ScaleRuleName | undefined; block: Given | undefined } {
  return { scale: scaleRules.find((rule) => rule === scale), block: scaling === "f32" ? block : undefined };
}
