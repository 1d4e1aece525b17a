// Which tensors are quantized, which keep their codes, and which stay in high precision.

import { FORMATS, type FormatName } from "../../index.ts";
import { CheckpointError, quote } from "../errors.ts";
import { isQuantized, type Logical } from "../layouts/logical.ts";
import type { Recipe, Target, Task } from "./target.ts";

export interface Wishes {
  readonly recipe: Recipe;
  /** Whether FP8 that has another block must be quantized again. */
  readonly insistsOnBlock: boolean;
  readonly keep: readonly (string | RegExp)[];
  readonly keepDefaults: boolean;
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

/** The weight of a linear layer, or a stack of them. A convolution has a short last axis, or its name. */
function isMatrix({ name, shape }: Logical): boolean {
  const isStack = shape.length === 3 && shape[2] >= 16 && !/conv/i.test(name);
  return (shape.length === 2 || isStack) && !shape.includes(0) && !/[._]bias$/.test(name);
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
  target: Target,
): { tasks: Task[]; notes: string[] } {
  const { recipe, insistsOnBlock, keep, keepDefaults } = wishes;
  const matchers = keep.map(matcherOf);
  for (const [index, matches] of matchers.entries()) {
    if (!sources.some(({ name }) => matches(name)))
      throw new CheckpointError(`keep ${quote(String(keep[index]))} matches no tensor`);
  }
  const quantizes = isQuantized(recipe.format);
  // Then whoever made it chose what to leave in high precision.
  const isRelayout = quantizes && keepDefaults && sources.some(({ format }) => format === recipe.format);
  const reasons = new Map<string, string[]>();

  function choose(source: Logical, own: Recipe): Recipe {
    const isKept = matchers.some((matches) => matches(source.name)) || (keepDefaults && SENSITIVE.test(source.name));
    const isWanted = isMatrix(source) && !isKept;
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
