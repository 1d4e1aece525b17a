import {
  ASYNC_OPTIONS,
  checkAsyncOptions,
  checkBoolean,
  checkChoice,
  checkOptions,
  outOfRange,
  wrongType,
} from "../../core/arguments.ts";
import { checkEngine } from "../../core/engine.ts";
import { checkBlock, checkFormat } from "../../core/recipe.ts";
import {
  type AsyncOptions,
  type Block,
  type Engine,
  FORMATS,
  type Format,
  type FormatName,
  type ScaleRuleName,
} from "../../index.ts";
import { type Checkpoint, OPEN_OPTIONS, type OpenOptions, openCheckpoint, tensorError } from "../checkpoint.ts";
import { CheckpointError, quote } from "../errors.ts";
import { isQuantized } from "../layouts/logical.ts";
import type { Source } from "../sources/locate.ts";
import { nodeModule } from "../sources/node.ts";
import { ggufTarget } from "./gguf-target.ts";
import { writeOutput } from "./output.ts";
import { checkWeightRule } from "./quantize-slabs.ts";
import { runTasks, type TensorReport } from "./run-tasks.ts";
import { safetensorsTarget } from "./safetensors-target.ts";
import type { Plan, Target, Task } from "./target.ts";
import { checkKeeping, chooseTasks, type KeepOptions, type Wishes } from "./tasks.ts";
import { GPT_OSS_EXPERTS, isQuantizedTask, WRITTEN_LAYOUTS, type WrittenLayout } from "./written-layouts.ts";

type SafetensorsLayout = keyof typeof WRITTEN_LAYOUTS;
export type LayoutName = SafetensorsLayout | "gguf";
export const LAYOUT_NAMES: readonly LayoutName[] = [...(Object.keys(WRITTEN_LAYOUTS) as SafetensorsLayout[]), "gguf"];

export interface ConvertOptions extends OpenOptions, AsyncOptions, KeepOptions {
  readonly format: FormatName;
  /** The default is `"search"` where the format has it. */
  readonly scale?: ScaleRuleName | undefined;
  /** For FP8 and HiF8. */
  readonly block?: Block | number | undefined;
  /** By default GGUF for a destination that ends in .gguf, and otherwise the most widely read that has the format. */
  readonly layout?: LayoutName | undefined;
  /** Whether to replace a destination that exists. */
  readonly force?: boolean | undefined;
}

export interface ConvertReport {
  readonly layout: string;
  /** Of the files that hold tensors. */
  readonly sourceBytes: number;
  readonly bytes: number;
  readonly tensors: readonly TensorReport[];
  readonly notes: readonly string[];
}

const OPTIONS = [
  "format",
  "scale",
  "block",
  "layout",
  "keep",
  "keepDefaults",
  "force",
  ...new Set([...ASYNC_OPTIONS, ...OPEN_OPTIONS]),
];

function formatsOf(layout: LayoutName): readonly FormatName[] {
  const all = Object.values(FORMATS);
  if (layout === "gguf") return all.filter(({ otherNames }) => otherNames.gguf).map(({ name }) => name);
  return (WRITTEN_LAYOUTS[layout] as WrittenLayout).formats ?? all.map(({ name }) => name).filter(isQuantized);
}

function checkLayout(layout: unknown, isGgufName: boolean, format: Format): LayoutName | undefined {
  const chosen = layout ?? (isGgufName ? "gguf" : undefined);
  if (chosen === undefined) return undefined;
  checkChoice("layout", chosen, LAYOUT_NAMES);
  if (isGgufName && chosen !== "gguf")
    throw outOfRange("layout", '"gguf" for a destination that ends in .gguf', chosen);
  checkChoice(`format for the layout ${chosen}`, format.name, formatsOf(chosen));
  return chosen;
}

function checkWishes(options: ConvertOptions, format: Format, layout: LayoutName | undefined): Wishes {
  const isTiled = layout === "deepseek";
  const block = checkBlock("block", options.block ?? (isTiled ? WRITTEN_LAYOUTS.deepseek.block : undefined), format);
  if (isTiled && typeof block !== "object") throw outOfRange("block", "[rows, columns] for the layout deepseek", block);
  return {
    recipe: { format: format.name, block },
    insistsOnBlock: isTiled || options.block !== undefined,
    ...checkKeeping(options),
  };
}

/** The targets to try, in order. */
function targetsFor(checkpoint: Checkpoint, { recipe }: Wishes, layout: LayoutName | undefined): Target[] {
  if (layout === "gguf") return [ggufTarget(checkpoint, recipe)];
  if (layout || !isQuantized(recipe.format)) return [safetensorsTarget(checkpoint, layout, recipe)];
  const isGptOss = [...checkpoint.logical.keys()].some((name) => GPT_OSS_EXPERTS.test(name));
  const layouts = [isGptOss ? "gpt-oss" : "compressed-tensors", "narrowfloat"] as const;
  return layouts
    .filter((name) => formatsOf(name).includes(recipe.format))
    .map((name) => safetensorsTarget(checkpoint, name, recipe));
}

/** Takes the first target that can hold anything in the format. */
async function planConversion(
  checkpoint: Checkpoint,
  wishes: Wishes,
  targets: readonly Target[],
): Promise<[Target, Plan]> {
  const sources = [...checkpoint.logical.values()];
  const faulty = sources.find(({ fault }) => fault);
  if (faulty) throw tensorError(faulty, checkpoint.folder, faulty.fault as string);
  const { shortfall } = checkpoint.contents;
  if (shortfall) throw new CheckpointError(shortfall);
  const { format } = wishes.recipe;
  let notes: string[] = [];
  for (const target of targets) {
    let tasks: Task[];
    ({ tasks, notes } = chooseTasks(sources, wishes, target));
    if (isQuantized(format) && !tasks.some((task) => isQuantizedTask(task) && task.recipe.format === format)) continue;
    const plan = await target.plan(tasks);
    const names = plan.files.flatMap(({ offsets }) => [...(offsets?.keys() ?? [])].map(({ name }) => name)).sort();
    const twice = names.find((name, index) => name === names[index + 1]);
    if (twice !== undefined) throw new CheckpointError(`the output would have two tensors named ${quote(twice)}`);
    return [target, { ...plan, notes: [...notes, ...plan.notes] }];
  }
  throw new CheckpointError(
    `no tensor would be in ${format}. ${notes.join(" ") || "The source has no matrix that is not kept."}`,
  );
}

/**
 * Writes a checkpoint in another format or layout. Tensors that are in the format already keep their codes.
 * @example await convertCheckpoint(engine, "hf:HuggingFaceTB/SmolLM2-135M-Instruct", "smol.gguf", { format: "nvfp4" });
 */
export async function convertCheckpoint(
  engine: Engine,
  source: Source,
  destination: string | URL,
  options: ConvertOptions,
): Promise<ConvertReport> {
  checkEngine(engine);
  const { fileURLToPath } = nodeModule("url", "convertCheckpoint");
  const name = destination instanceof URL ? fileURLToPath(destination) : destination;
  if (typeof name !== "string" || name === "" || /^(hf|https?):/i.test(name))
    throw wrongType("destination", "a path", name);
  checkOptions("options", options, OPTIONS);
  const { signal, onProgress } = checkAsyncOptions(options);
  const format = checkFormat("format", options.format);
  const scale = checkWeightRule(options.scale, format);
  const { force = false } = options;
  checkBoolean("force", force);
  const layout = checkLayout(options.layout, /\.gguf$/i.test(name), format);
  const wishes = checkWishes(options, format, layout);

  const checkpoint = await openCheckpoint(source, { signal, token: options.token, onDownload: options.onDownload });
  try {
    const [target, plan] = await planConversion(checkpoint, wishes, targetsFor(checkpoint, wishes, layout));
    const { files } = checkpoint.contents;
    const inputs = files.flatMap(({ path }) => path ?? []);
    let tensors: TensorReport[] = [];
    await writeOutput({ name, isFolder: layout !== "gguf", force, inputs }, plan.files, async (write) => {
      tensors = await runTasks({ engine, scale, signal, onProgress, checkpoint, write }, target, plan);
    });
    const total = (sized: readonly { size: number }[]): number => sized.reduce((sum, { size }) => sum + size, 0);
    const bytes = total(plan.files.filter(({ offsets }) => offsets));
    return { layout: target.layout, sourceBytes: total(files), bytes, tensors, notes: plan.notes };
  } finally {
    await checkpoint.close();
  }
}
