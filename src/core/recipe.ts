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

/** The kernels' number for a format's default rule. */
export function defaultRule({ scaleRules }: Format): number {
  return ScaleRule[scaleRules[0] ?? "absmax"];
}

export function checkRule(scale: ScaleRuleName | undefined, format: Format): number {
  if (scale === undefined) return defaultRule(format);
  if (format.scaleRules.length === 0) throw outOfRange("scale", `left out for ${format.name}`, scale);
  checkChoice(`scale for ${format.name}`, scale, format.scaleRules);
  return ScaleRule[scale];
}
