// Which tensors are quantized, which keep their codes, and which stay in high precision.

import { checkBoolean, wrongType } from "../../core/arguments.ts";
import { FORMATS, type FormatName } from "../../index.ts";
import { CheckpointError, quote } from "../errors.ts";
import { isMatrix, isQuantized, type Logical } from "../layouts/logical.ts";
import type { Recipe, Target, Task } from "./target.ts";

export interface KeepOptions {
  /** Tensors to leave in high precision. Text matches whole parts of a name, and `*` in it matches anything. */
  readonly keep?: string | RegExp | readonly (string | RegExp)[] | undefined;
  /** False to quantize embeddings, the output head and routers too. */
  readonly keepDefaults?: boolean | undefined;
}

export interface Keeping {
  readonly keep: readonly (string | RegExp)[];
  readonly keepDefaults: boolean;
}

export interface Wishes extends Keeping {
  readonly recipe: Recipe;
  /** Whether FP8 that has another block must be quantized again. */
  readonly insistsOnBlock: boolean;
}

/** Embeddings, output heads and routers. Norms are vectors, which are never quantized. */
const SENSITIVE =
  /embed|embd|(^|\.)(wte|wpe|lm_head|router|gate|shared_expert_gate|ffn_gate_inp\w*)\.|^(output|head|shared)\.|norm\.|relative_attention_bias/;

/** Text matches whole parts of a name, between dots, and `*` in it matches anything. */
function matcherOf(pattern: string | RegExp): (name: string) => boolean {
  if (typeof pattern !== "string") return (name) => name.search(pattern) >= 0;
  const pieces = `${/^\w/.test(pattern) ? "." : ""}${pattern}${/\w$/.test(pattern) ? "." : ""}`.split("*");
  return (name) => {
    let from = 0;
    return pieces.every((piece) => {
      const at = `.${name}.`.indexOf(piece, from);
      from = at + piece.length;
      return at >= 0;
    });
  };
}

export function checkKeeping({ keep = [], keepDefaults = true }: KeepOptions): Keeping {
  const patterns: unknown[] = [keep].flat();
  const isPattern = (pattern: unknown): pattern is string | RegExp =>
    (typeof pattern === "string" && pattern !== "") || pattern instanceof RegExp;
  if (!patterns.every(isPattern)) throw wrongType("keep", "patterns, as text or RegExp", keep);
  checkBoolean("keepDefaults", keepDefaults);
  return { keep: patterns, keepDefaults };
}

/** Tells by its name whether a tensor stays in high precision. */
export function keeperOf({ keep, keepDefaults }: Keeping, sources: readonly Logical[]): (name: string) => boolean {
  const matchers = keep.map(matcherOf);
  for (const [index, matches] of matchers.entries()) {
    if (!sources.some(({ name }) => matches(name)))
      throw new CheckpointError(`keep ${quote(String(keep[index]))} matches no tensor`);
  }
  return (name) => matchers.some((matches) => matches(name)) || (keepDefaults && SENSITIVE.test(name));
}

/** The narrowest float format that holds every value of a format. */
function exactFormatOf(format: FormatName): FormatName {
  if (!isQuantized(format)) return format;
  return FORMATS[format].scaling === "e8m0" ? "bf16" : "f32";
}

/** With a note for each reason that kept matrices out of the format. */
export function chooseTasks(
  sources: readonly Logical[],
  wishes: Wishes,
  target: Pick<Target, "layout" | "mixesFormats" | "obstacle" | "wantsF32">,
): { tasks: Task[]; notes: string[] } {
  const { recipe, insistsOnBlock, keepDefaults } = wishes;
  const isKept = keeperOf(wishes, sources);
  const quantizes = isQuantized(recipe.format);
  // Then whoever made it chose what to leave in high precision.
  const isRelayout = quantizes && keepDefaults && sources.some(({ format }) => format === recipe.format);
  const reasons = new Map<string, string[]>();

  function choose(source: Logical, own: Recipe): Recipe {
    const isWanted = isMatrix(source) && !isKept(source.name);
    if (!quantizes) {
      if (target.wantsF32(source)) return { format: "f32" };
      return isWanted || isQuantized(own.format) || recipe.format === "f32" ? recipe : own;
    }
    const isAlike = own.format === recipe.format && !(insistsOnBlock && String(own.block) !== String(recipe.block));
    const staysAsItIs =
      isQuantized(own.format) && (isAlike || (!isWanted && (target.mixesFormats || own.format === recipe.format)));
    const wanted = staysAsItIs ? own : isWanted ? recipe : undefined;
    const wasLeft =
      isRelayout && !isQuantized(own.format)
        ? `the source, which is in ${recipe.format} already, has it so`
        : undefined;
    const reason =
      wanted && (wasLeft ?? target.obstacle(source, wanted)?.replace(/^/, `in the layout ${target.layout}, `));
    if (wanted && !reason) return wanted;
    if (reason) reasons.set(reason, [...(reasons.get(reason) ?? []), source.name]);
    return { format: target.wantsF32(source) ? "f32" : exactFormatOf(own.format) };
  }

  const tasks = sources.map((source): Task => {
    if (!source.codes) return { source, recipe: undefined, isCopied: true };
    const own = { format: source.codes.format, block: source.codes.block };
    const chosen = choose(source, own);
    return {
      source,
      recipe: chosen,
      isCopied: chosen.format === own.format && String(chosen.block) === String(own.block),
    };
  });
  const notes = [...reasons].map(
    ([reason, [name, ...rest]]) =>
      `Left ${quote(name)}${rest.length > 0 ? ` and ${rest.length} more` : ""} in high precision: ${reason}.`,
  );
  return { tasks, notes };
}
