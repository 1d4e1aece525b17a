// What `narrowfloat bench` measures. It runs in any host.

import { hasIntegers } from "../core/layout.ts";
import { gaussian } from "../core/random.ts";
import { type Activations, createEngine, type EngineOptions, FORMATS, type FormatName } from "../index.ts";
import { type Cell, limitOf, measureCell, shareOfLimit } from "./cell.ts";
import type { Matrix, Peer } from "./contender.ts";
import { type Limits, measureLimits } from "./limits.ts";
import { packOurs } from "./ours.ts";

export interface BenchPlan extends Pick<EngineOptions, "threads" | "simd"> {
  readonly formats: readonly FormatName[];
  /** By default `"auto"`, and `"int8"` for the formats that gain by it. */
  readonly activations?: readonly Activations[];
  /** N and K of the weights. */
  readonly shapes: readonly (readonly [number, number])[];
  /** M of the activations. */
  readonly rows: readonly number[];
  /** Turns that each contender takes. */
  readonly rounds: number;
  /** Other libraries by name, which take turns with the first format. */
  readonly peers?: ReadonlyMap<string, Peer>;
  readonly onProgress?: (text: string) => void;
}

export interface Measurement {
  /** A format and a mode, or the name of a peer. */
  readonly contender: string;
  readonly m: number;
  readonly n: number;
  readonly k: number;
  readonly multiplyAddsPerSecond: number;
  readonly weightBytesPerSecond: number;
  /** The limit that applies: reading for M = 1, and otherwise multiplying such operands. */
  readonly limit: keyof Limits;
  readonly shareOfLimit: number;
}

export interface BenchResult {
  readonly simd: string;
  readonly threads: number;
  readonly notes: readonly string[];
  /** Bytes, or multiply-adds, a second. */
  readonly limits: Limits;
  readonly measurements: readonly Measurement[];
}

async function measureFormat(plan: BenchPlan, format: FormatName, matrix: Matrix): Promise<Cell[]> {
  const { n, k } = matrix;
  const engine = await createEngine({ threads: plan.threads, simd: plan.simd });
  try {
    const inMode = packOurs(engine, engine.quantize(matrix.values, { shape: [n, k], format }));
    const modes =
      plan.activations ?? (hasIntegers(FORMATS[format]) ? (["auto", "int8"] as const) : (["auto"] as const));
    const contenders = new Map(modes.map((mode) => [`${format} ${mode}`, inMode(mode)]));
    if (format === plan.formats[0]) for (const [name, pack] of plan.peers ?? []) contenders.set(name, pack(matrix));
    const cells: Cell[] = [];
    for (const m of plan.rows) {
      plan.onProgress?.(`threads ${engine.info.threads}, ${format}, ${n} x ${k}, M = ${m}`);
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
  plan.onProgress?.(`threads ${threads}, the machine's limits`);
  const limits = measureLimits(engine, 3 * plan.rounds);
  engine.dispose();

  const measurements: Measurement[] = [];
  for (const [n, k] of plan.shapes) {
    const matrix = { values: gaussian(n * k, n, 0.02), n, k };
    for (const format of plan.formats) {
      for (const cell of await measureFormat(plan, format, matrix)) measurements.push(...measurementsOf(cell, limits));
    }
  }
  const { read, f32, int16, int8 } = limits;
  const perSecond = { read: 1e9 * read, f32: 1e9 * f32, int16: 1e9 * int16, int8: 1e9 * int8 };
  return { simd, threads, notes, limits: perSecond, measurements };
}
