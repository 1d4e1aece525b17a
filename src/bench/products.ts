// What `narrowfloat bench` measures. It runs in any host.

import { counted } from "../core/counted.ts";
import { defaultThreads } from "../core/create.ts";
import { hasIntegers } from "../core/layout.ts";
import { gaussian } from "../core/random.ts";
import { type Activations, createEngine, FORMATS, type FormatName } from "../index.ts";
import { runtimeName, threadObstacle } from "../runtime/host.ts";
import { type Cell, limitOf, measureCell, shareOfLimit } from "./cell.ts";
import type { Matrix } from "./contender.ts";
import { type Limits, measureLimits } from "./limits.ts";
import { packOurs } from "./ours.ts";
import type { BenchPlan, BenchReport, BenchResult, Measurement, OnProgress, ThreadsPlan } from "./plan.ts";

/** The default, and `"int8"` where it gains. */
export function usualModes(format: FormatName): Activations[] {
  return hasIntegers(FORMATS[format]) ? ["auto", "int8"] : ["auto"];
}

async function measureFormat(
  plan: BenchPlan,
  format: FormatName,
  matrix: Matrix,
  announce: (task: string) => void,
): Promise<Cell[]> {
  const { n, k } = matrix;
  const engine = await createEngine({ threads: plan.threads, simd: plan.simd });
  try {
    const inMode = packOurs(engine, engine.quantize(matrix.values, { shape: [n, k], format }));
    const modes = plan.activations ?? usualModes(format);
    const contenders = new Map(modes.map((mode) => [`${format} ${mode}`, inMode(mode)]));
    if (format === plan.formats[0]) for (const [name, pack] of plan.peers ?? []) contenders.set(name, pack(matrix));
    const cells: Cell[] = [];
    for (const m of plan.rows) {
      announce(`${format}, ${n} x ${k}, M = ${m}`);
      cells.push(await measureCell(contenders, matrix, m, plan.rounds));
    }
    return cells;
  } finally {
    engine.dispose();
  }
}

function measurementsOf(cell: Cell, limits: Limits): Measurement[] {
  const { m, n, k, rates, weightBytes } = cell;
  return Object.entries(rates).map(([contender, rate]) => ({
    contender,
    m,
    n,
    k,
    multiplyAddsPerSecond: 1e9 * rate,
    weightBytesPerSecond: (1e9 * rate * weightBytes[contender]) / m,
    limit: limitOf(contender, cell),
    shareOfLimit: shareOfLimit(contender, cell, limits),
  }));
}

export async function measureProducts(plan: BenchPlan): Promise<BenchResult> {
  const engine = await createEngine({ threads: plan.threads, simd: plan.simd });
  const { simd, threads, notes } = engine.info;
  const tasks = 1 + plan.shapes.length * plan.formats.length * plan.rows.length;
  let done = 0;
  const announce = (task: string): void => plan.onProgress?.(`${counted(threads, "thread")}: ${task}`, done++ / tasks);
  announce("the machine's limits");
  const limits = measureLimits(engine, 3 * plan.rounds);
  engine.dispose();

  const measurements: Measurement[] = [];
  for (const [n, k] of plan.shapes) {
    const matrix = { values: gaussian(n * k, n, 0.02), n, k };
    for (const format of plan.formats) {
      for (const cell of await measureFormat(plan, format, matrix, announce))
        measurements.push(...measurementsOf(cell, limits));
    }
  }
  const { read, f32, int16, int8 } = limits;
  const perSecond = { read: 1e9 * read, f32: 1e9 * f32, int16: 1e9 * int16, int8: 1e9 * int8 };
  return { simd, threads, notes, limits: perSecond, measurements };
}

export async function measureOnThreads(plan: ThreadsPlan): Promise<BenchReport> {
  const counts = [...new Set(plan.threads ?? [1, threadObstacle() ? 1 : defaultThreads()])];
  const runs: BenchResult[] = [];
  for (const threads of counts) {
    const onProgress: OnProgress = (task, share) => plan.onProgress?.(task, (runs.length + share) / counts.length);
    runs.push(await measureProducts({ ...plan, threads, onProgress }));
  }
  return { runtime: runtimeName(), runs };
}
