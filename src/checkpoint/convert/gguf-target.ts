// One GGUF file, with the names, orders of rows and settings that llama.cpp expects.

import { FORMATS, type FormatName, type Parts } from "../../index.ts";
import type { Checkpoint } from "../checkpoint.ts";
import { GGUF_BLOCKS, ValueType } from "../containers/gguf.ts";
import { bytesOf, type Declared } from "../containers/stored.ts";
import { CheckpointError, Fault, quote } from "../errors.ts";
import { GGUF_FORMATS, joinBlocks } from "../layouts/gguf-blocks.ts";
import { extentOf, type Logical } from "../layouts/logical.ts";
import type { Route } from "../models/gguf-names.ts";
import { countBadScales } from "../scale-check.ts";
import { declareGguf, planGguf } from "./gguf-file.ts";
import { type Entries, type GgufModel, ggufModelOf, text } from "./gguf-model.ts";
import { vocabularyOf } from "./gguf-vocabulary.ts";
import { type Piece, type Placement, type Recipe, type Target, type Task, unevenRows } from "./target.ts";

/** `general.file_type`, which is only a label. */
const FILE_TYPES: Partial<Record<FormatName, number>> = { f32: 0, f16: 1, q8_0: 7, bf16: 32, mxfp4: 38, nvfp4: 39 };
/** Keys of a source that describe its files, and not its model. */
const OF_THE_FILE = /^(split\.|general\.(alignment|file_type|quantization_version)$)/;

function needsTensorScale({ format, layout, stored }: Logical, recipe: Recipe): boolean {
  const hasNone = format === "nvfp4" && (layout === "mlx" || stored.length === 1);
  return recipe.format === "nvfp4" && !hasNone;
}

function encode(dtype: string, parts: Parts): Uint8Array {
  if (!(dtype in GGUF_FORMATS)) return bytesOf(parts.elements);
  const isNegative = dtype === "NVFP4" && parts.scales?.some((code) => code > 0x80);
  if (isNegative || countBadScales(parts) > 0)
    throw new Fault("has NaN or negative scales, which llama.cpp would take for other numbers");
  return joinBlocks(dtype, parts);
}

/** Unit `i` of the result is unit `from(i)` of `bytes`. */
function pick(bytes: Uint8Array, unitBytes: number, count: number, from: (index: number) => number): Uint8Array {
  const picked = new Uint8Array(count * unitBytes);
  for (let index = 0; index < count; index++)
    picked.set(bytes.subarray(from(index) * unitBytes, (from(index) + 1) * unitBytes), index * unitBytes);
  return picked;
}

/** The tensors of the file. The experts of a stack come one by one, and must agree. */
class Tensors {
  readonly byName = new Map<string, Declared>();
  readonly #filled = new Map<string, Set<number | undefined>>();

  declare(name: string, dtype: string, shape: readonly number[], expert?: number): Declared {
    const tensor = this.byName.get(name) ?? declareGguf(name, dtype, shape);
    const filled = this.#filled.get(name) ?? new Set();
    if (filled.has(expert) || tensor.dtype !== dtype || String(tensor.shape) !== String(shape))
      throw new CheckpointError(
        `the tensors that make up GGUF's ${quote(name)} differ in format or shape, or come twice`,
      );
    this.byName.set(name, tensor);
    this.#filled.set(name, filled.add(expert));
    return tensor;
  }

  checkAgainst({ experts, expected }: GgufModel): void {
    for (const [name, shape] of expected) {
      const found = this.byName.get(name)?.shape;
      if (String(found) !== String(shape))
        throw new CheckpointError(
          `config.json calls for GGUF's ${quote(name)} of shape ${quote(shape)}, and the source has ${quote(found)}`,
        );
    }
    for (const [name, filled] of this.#filled) {
      const isWhole = filled.has(undefined)
        ? filled.size === 1
        : filled.size === experts && Math.max(...(filled as Set<number>)) < experts;
      if (!isWhole)
        throw new CheckpointError(`the source does not have the ${experts} experts of GGUF's ${quote(name)}`);
    }
  }
}

function place(
  { source, recipe }: Task,
  { names, expert, headSize }: Route,
  experts: number,
  tensors: Tensors,
): Placement {
  const dtype = recipe ? (FORMATS[recipe.format].otherNames.gguf as string) : source.stored[0].dtype;
  const { count, rows, columns } = extentOf(source.shape);
  // What is reordered or dealt out is rows, or for a bias its values.
  const isBias = names[0].endsWith(".bias");
  const axis = source.shape.length - (isBias ? 1 : 2);
  const step = headSize ?? names.length;
  if (step > 1 && source.shape[axis] % step !== 0)
    throw new CheckpointError(
      `tensor ${quote(source.name)} has the shape ${quote(source.shape)}, which does not fit config.json`,
    );
  const stack = expert === undefined ? [] : [experts];
  const shape = [...stack, ...source.shape.map((size, index) => (index === axis ? size / names.length : size))];
  const outputs = names.map((name) => tensors.declare(name, dtype, shape, expert));
  const hasScale = recipe !== undefined && needsTensorScale(source, recipe);
  const scales = names
    .filter(() => hasScale)
    .map((name) => tensors.declare(name.replace(/weight$/, "scale"), "F32", [stack[0] ?? count], expert));
  return {
    tensors: [...outputs, ...scales],
    rowStep: isBias ? 1 : step,
    pieces(parts, { matrix, begin, end }) {
      const bytes = encode(dtype, parts);
      const units = (end - begin) * (isBias ? columns : 1);
      const at = (((expert ?? matrix) * rows + begin) * (bytes.length / (end - begin))) / names.length;
      const share = (turn: number): Uint8Array => {
        if (step === 1) return bytes;
        // Row 2i + j of a head is transformers' row i + j × half the head.
        const rotary = (row: number): number => row - (row % step) + ((row % step) >> 1) + (row % 2) * (step / 2);
        return pick(bytes, bytes.length / units, units / names.length, headSize ? rotary : (row) => 2 * row + turn);
      };
      const scale = bytesOf(Float32Array.of((parts.tensorScale as number | undefined) ?? 1));
      return [
        ...outputs.map((tensor, turn): Piece => [tensor, at, share(turn)]),
        ...scales.map((tensor): Piece => [tensor, 4 * (expert ?? matrix), scale]),
      ];
    },
  };
}

async function entriesOf(checkpoint: Checkpoint, model: GgufModel | undefined): Promise<[Entries, ...notes: string[]]> {
  if (checkpoint.contents.gguf) return [{}];
  if (!model)
    return [
      { "general.architecture": text("unknown") },
      "With no model_type in a config.json, the tensors keep their names, and llama.cpp will not run them.",
    ];
  const [vocabulary, ...notes] = await vocabularyOf(checkpoint);
  return [{ ...model.entries, ...vocabulary }, ...notes];
}

export function ggufTarget(checkpoint: Checkpoint, { format }: Recipe): Target {
  const model = checkpoint.config.model_type === undefined ? undefined : ggufModelOf(checkpoint.config);
  const routeOf = ({ name }: Logical): Route | undefined => (model ? model.route(name) : { names: [name] });
  const nameOf = (source: Logical): string => routeOf(source)?.names[0] ?? "";
  return {
    layout: "gguf",
    sharesTensorScales: false,
    mixesFormats: true,
    obstacle(source, recipe) {
      const dtype = FORMATS[recipe.format].otherNames.gguf;
      if (!dtype) return `it has no ${recipe.format}`;
      const takesScale = nameOf(source).endsWith(".weight") && !/^(token_embd|output)\./.test(nameOf(source));
      if (needsTensorScale(source, recipe) && !takesScale) return "llama.cpp takes no tensor scale for it";
      return unevenRows(source, GGUF_BLOCKS[dtype][0]);
    },
    wantsF32: (source) => source.shape.length < 2 || /\.bias$|\.ffn_gate_inp\./.test(nameOf(source)),
    async plan(tasks) {
      const tensors = new Tensors();
      const placements = new Map<Task, Placement>();
      for (const task of tasks) {
        const route = routeOf(task.source);
        if (route) placements.set(task, place(task, route, model?.experts ?? 0, tensors));
      }
      if (model) tensors.checkAgainst(model);
      const derived = [...(model?.derived ?? [])].map(
        ([name, values]): Piece => [tensors.declare(name, "F32", [values.length]), 0, bytesOf(values)],
      );
      const [entries, ...notes] = await entriesOf(checkpoint, model);
      entries["general.file_type"] = { type: ValueType.UINT32, value: FILE_TYPES[format] };
      entries["general.quantization_version"] = { type: ValueType.UINT32, value: 2 };
      const copied = [...(checkpoint.contents.gguf ?? [])]
        .filter(([key]) => !OF_THE_FILE.test(key))
        .map(([, { bytes }]) => bytes);
      return { files: [await planGguf(entries, copied, [...tensors.byName.values()])], placements, derived, notes };
    },
  };
}
