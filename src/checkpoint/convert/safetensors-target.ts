// A folder as transformers has it: safetensors files, config.json and the tokenizer's files.

import { FORMATS, type Parts } from "../../index.ts";
import type { Checkpoint } from "../checkpoint.ts";
import { declare, planSafetensors } from "../containers/safetensors.ts";
import { bytesOf, type Declared } from "../containers/stored.ts";
import { Fault } from "../errors.ts";
import { isRecord, type Json, keepNumbers, readJson } from "../json.ts";
import { isGptOssExperts } from "../layouts/gpt-oss.ts";
import { extentOf, type Logical } from "../layouts/logical.ts";
import { packSixBits, transposeBytes } from "../layouts/packing.ts";
import { gridOf } from "../layouts/row-major.ts";
import { readWhole } from "../sources/source.ts";
import {
  type OutputFile,
  type Piece,
  type Placement,
  type Recipe,
  type Target,
  type Task,
  wholeFile,
} from "./target.ts";
import { GPT_OSS_EXPERTS, isQuantizedTask, moduleOf, WRITTEN_LAYOUTS, type WrittenLayout } from "./written-layouts.ts";

const SHARD_BYTES = 5e9;
export const SIDE_FILES: readonly string[] = [
  "tokenizer.json",
  "tokenizer_config.json",
  "tokenizer.model",
  "special_tokens_map.json",
  "added_tokens.json",
  "vocab.json",
  "vocab.txt",
  "merges.txt",
  "spiece.model",
  "chat_template.jinja",
  "chat_template.json",
  "generation_config.json",
  "preprocessor_config.json",
  "LICENSE",
];

function placePlain({ name, shape, stored }: Logical, recipe: Recipe | undefined, isTransposed: boolean): Placement {
  const { count, rows, columns } = extentOf(shape);
  const tensor = declare(
    name,
    recipe?.format.toUpperCase() ?? stored[0].dtype,
    isTransposed ? [count, columns, rows] : shape,
  );
  return {
    tensors: [tensor],
    rowStep: isTransposed ? rows : 1,
    pieces({ elements }, { matrix, begin }) {
      const size = elements.BYTES_PER_ELEMENT;
      const bytes = isTransposed ? transposeBytes(bytesOf(elements), columns, size) : bytesOf(elements);
      return [[tensor, (matrix * rows + begin) * columns * size, bytes]];
    },
  };
}

function storedTensorScale({ tensorScale = 1, scales }: Parts, divides = false): number {
  const stored = Math.fround(divides ? 1 / (tensorScale as number) : (tensorScale as number));
  if (Number.isFinite(stored) || !divides) return stored;
  if (scales?.every((code) => code === 0)) return 1;
  throw new Fault(`has the tensor scale ${tensorScale}, which this layout would have to divide by`);
}

function placeQuantized(source: Logical, recipe: Recipe, layout: WrittenLayout): Placement {
  const tensors = layout.declare(source, recipe);
  const [elements, scales, tensorScale] = tensors;
  const { count, rows, columns } = extentOf(source.shape);
  const { down, height } = gridOf(recipe.format, source.shape, recipe.block);
  return {
    tensors,
    rowStep: 1,
    pieces(parts, { matrix, begin }) {
      const codes = bytesOf(parts.elements);
      const packed = FORMATS[recipe.format].element.bits === 6 ? packSixBits(codes, columns) : codes;
      const scaleRow = matrix * down + Math.floor(begin / height);
      const pieces: Piece[] = [
        [elements, (matrix * rows + begin) * (elements.byteLength / count / rows), packed],
        [scales, scaleRow * (scales.byteLength / count / down), bytesOf(parts.scales as Uint8Array)],
      ];
      if (tensorScale)
        pieces.push([
          tensorScale,
          4 * matrix,
          bytesOf(Float32Array.of(storedTensorScale(parts, layout.tensorScaleDivides))),
        ]);
      return pieces;
    },
  };
}

/** A weight and its scales stay in one file. */
function planShards(placements: ReadonlyMap<Task, Placement>, layout: WrittenLayout | undefined): OutputFile[] {
  const sizeOf = (tensors: readonly Declared[]): number => tensors.reduce((sum, { byteLength }) => sum + byteLength, 0);
  const shards = [{ tasks: [] as Task[], tensors: [] as Declared[], bytes: 0 }];
  for (const [task, { tensors }] of placements) {
    if (shards[0].bytes > 0 && shards[0].bytes + sizeOf(tensors) > SHARD_BYTES)
      shards.unshift({ tasks: [], tensors: [], bytes: 0 });
    shards[0].tasks.push(task);
    shards[0].tensors.push(...tensors);
    shards[0].bytes += sizeOf(tensors);
  }
  const pad = (number: number): string => String(number).padStart(5, "0");
  const files = shards.reverse().map(({ tasks, tensors }, index) => ({
    name: shards.length === 1 ? "model.safetensors" : `model-${pad(index + 1)}-of-${pad(shards.length)}.safetensors`,
    ...planSafetensors(tensors, { format: "pt", ...layout?.metadata?.(tasks.filter(isQuantizedTask)) }),
  }));
  if (files.length === 1) return files;
  const places = files.flatMap(({ name, offsets }) => [...offsets.keys()].map((tensor) => [tensor.name, name]));
  const metadata = { total_size: shards.reduce((sum, { bytes }) => sum + bytes, 0) };
  return [...files, wholeFile("model.safetensors.index.json", { metadata, weight_map: Object.fromEntries(places) })];
}

function configFor(source: Json, tasks: readonly Task[], layout: WrittenLayout | undefined, recipe: Recipe): Json {
  const unquantized = ({ quantization: _mlx, quantization_config: _old, expert_dtype: _v4, ...rest }: Json): Json =>
    rest;
  const config = unquantized(source);
  if (isRecord(config.text_config)) config.text_config = unquantized(config.text_config);
  if (!layout) {
    const dtype = { bf16: "bfloat16", f16: "float16" }[recipe.format as string] ?? "float32";
    for (const key of ["dtype", "torch_dtype"]) if (key in config) config[key] = dtype;
    return config;
  }
  const isPlainMatrix = (task: Task): boolean =>
    !isQuantizedTask(task) && (task.source.shape.length === 2 || GPT_OSS_EXPERTS.test(task.source.name));
  const plain = tasks.filter(isPlainMatrix).map(({ source }) => moduleOf(source));
  // A tied head has no tensor of its own, but is a linear layer all the same.
  if (!tasks.some(({ source }) => source.name === "lm_head.weight")) plain.push("lm_head");
  return { ...config, quantization_config: layout.config(tasks.filter(isQuantizedTask), plain) };
}

/** With no `name`, it is for a format that has no scales. */
export function safetensorsTarget(
  checkpoint: Checkpoint,
  name: keyof typeof WRITTEN_LAYOUTS | undefined,
  recipe: Recipe,
): Target {
  const layout: WrittenLayout | undefined = name && WRITTEN_LAYOUTS[name];
  const place = (task: Task): Placement => {
    const { source } = task;
    if (layout && isQuantizedTask(task)) return placeQuantized(source, task.recipe, layout);
    const isTransposed =
      task.recipe !== undefined && source.shape.length === 3 && isGptOssExperts(source.name, checkpoint.logical);
    return placePlain(source, task.recipe, isTransposed);
  };
  return {
    layout: name ?? "plain",
    sharesTensorScales: name === "compressed-tensors",
    mixesFormats: name === "narrowfloat",
    obstacle(source, wanted) {
      if (layout?.block && String(wanted.block) !== String(recipe.block)) return "all tiles must be of one size";
      const isConv1d = checkpoint.config.model_type === "gpt2" && name !== "narrowfloat";
      return isConv1d ? "GPT-2's layers cannot be quantized" : layout?.obstacle(source, wanted);
    },
    wantsF32: () => false,
    async plan(tasks) {
      const placements = new Map(tasks.map((task) => [task, place(task)]));
      const config = checkpoint.contents.gguf
        ? undefined
        : await readJson(checkpoint.folder, "config.json", keepNumbers);
      const files = [
        ...planShards(placements, layout),
        wholeFile("config.json", configFor(config ?? {}, tasks, layout, recipe)),
      ];
      if (checkpoint.contents.gguf)
        return {
          files,
          placements,
          notes: ["The tensors keep GGUF's names and order of rows, which transformers does not load."],
        };
      for (const side of SIDE_FILES) {
        const file = await checkpoint.folder.open(side);
        if (file) files.push(wholeFile(side, await readWhole(file)));
      }
      return {
        files,
        placements,
        notes: config ? [] : ["No config.json came with the source, so the one written describes no model."],
      };
    },
  };
}
