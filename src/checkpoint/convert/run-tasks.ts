// Carrying out a plan: each tensor from the source to its place, a slab at a time.

import { RelativeError } from "../../formats/relative-error.ts";
import type { AsyncOptions, Block } from "../../index.ts";
import { type Checkpoint, tensorError } from "../checkpoint.ts";
import { countOf, readStored } from "../containers/stored.ts";
import { Fault } from "../errors.ts";
import { extentOf, isQuantized } from "../layouts/logical.ts";
import { storedSlabs } from "../reading.ts";
import { largestIn, type Quantizer, quantizeSlabs } from "./quantize-slabs.ts";
import type { Piece, Placement, Plan, Target, Task } from "./target.ts";

export interface TensorReport {
  /** In the source. */
  readonly name: string;
  readonly from: string;
  readonly format: string;
  readonly block?: Block | undefined;
  readonly values: number;
  /** ‖new − old‖ / ‖old‖. Undefined if its codes were taken over. */
  readonly error?: number | undefined;
}

interface Run extends Quantizer, AsyncOptions {
  readonly signal: AbortSignal | undefined;
  readonly checkpoint: Checkpoint;
  write(piece: Piece): Promise<void>;
}

const COPY_BYTES = 2 ** 23;
/** What is left of a name is the same for layers that runtimes multiply as one matrix. */
const FUSED = [/\.[qkv]_proj\.weight$/, /\.(gate_proj|up_proj|w1|w3)\.weight$/];

function fusedGroupOf({ source, recipe, isCopied }: Task): string | undefined {
  const kind = FUSED.findIndex((pattern) => pattern.test(source.name));
  const takesPart = kind >= 0 && !isCopied && recipe?.format === "nvfp4" && source.shape.length === 2;
  return takesPart ? source.name.replace(FUSED[kind], ` ${kind}`) : undefined;
}

/** Gives the largest magnitude of a task's fused group, which is measured when it is first needed. */
function groupLargest(run: Run, tasks: readonly Task[]): (task: Task) => Promise<number | undefined> {
  const groups = new Map<string | undefined, { members: Task[]; largest?: number }>();
  for (const task of tasks) {
    const key = fusedGroupOf(task);
    if (key) groups.set(key, { members: [...(groups.get(key)?.members ?? []), task] });
  }
  return async (task) => {
    const group = groups.get(fusedGroupOf(task));
    if (!group) return undefined;
    for (const { source } of group.members.splice(0))
      group.largest = Math.max(group.largest ?? 0, await run.checkpoint.use(source, () => largestIn(run, source, 0)));
    return group.largest;
  };
}

async function runTask(
  run: Run,
  task: Task,
  placement: Placement,
  largest: number | undefined,
  advance: (values: number) => void,
): Promise<TensorReport> {
  const { source, recipe, isCopied } = task;
  const { name, format: from, shape } = source;
  const report = { name, from, format: from, ...recipe, values: countOf(shape) };
  if (!recipe) {
    const [stored] = source.stored;
    for (let at = 0; at < stored.byteLength; at += COPY_BYTES) {
      await run.write([
        placement.tensors[0],
        at,
        await readStored(stored, at, Math.min(stored.byteLength, at + COPY_BYTES)),
      ]);
      advance(0);
    }
    advance(report.values);
    return report;
  }
  const error = new RelativeError();
  const quantizer = { ...run, scale: isQuantized(recipe.format) ? run.scale : undefined };
  const slabs = isCopied
    ? storedSlabs(source, placement.rowStep)
    : quantizeSlabs(quantizer, source, recipe, placement.rowStep, largest, error);
  for await (const [rows, parts] of slabs) {
    for (const piece of placement.pieces(parts, rows)) await run.write(piece);
    advance((rows.end - rows.begin) * extentOf(shape).columns);
  }
  return isCopied ? report : { ...report, error: error.value };
}

export async function runTasks(run: Run, target: Target, { placements, derived = [] }: Plan): Promise<TensorReport[]> {
  const { checkpoint, signal, onProgress } = run;
  const tasks = [...placements.keys()];
  const total = tasks.reduce((sum, { source }) => sum + countOf(source.shape), 0);
  const largestFor = groupLargest(run, target.sharesTensorScales ? tasks : []);
  let done = 0;
  const advance = (values: number): void => {
    done += values;
    onProgress?.(total > 0 ? done / total : 1);
    signal?.throwIfAborted();
  };
  advance(0);
  for (const piece of derived) await run.write(piece);
  const reports: TensorReport[] = [];
  for (const [task, placement] of placements) {
    const work = async (): Promise<TensorReport> => runTask(run, task, placement, await largestFor(task), advance);
    const report = await checkpoint.use(task.source, work).catch((error) => {
      throw error instanceof Fault ? tensorError(task.source, checkpoint.folder, error.message) : error;
    });
    reports.push(report);
  }
  return reports;
}
