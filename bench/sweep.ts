// npm run bench:sweep: products of shapes that nothing was tuned to, each beside the nearest shape that was.

import { writeFileSync } from "node:fs";
import { Command, Option } from "commander";
import { checker } from "../dist/bench/cell.js";
import { packOurs } from "../dist/bench/ours.js";
import { usualModes } from "../dist/bench/products.js";
import { race, type Task } from "../dist/bench/timing.js";
import { giga, percent } from "../dist/bench/wording.js";
import { formatsOption, parseCount, threadsOption } from "../dist/cli/options.js";
import { renderTable } from "../dist/cli/table.js";
import { gaussian } from "../dist/core/random.js";
import { FORMAT_NAMES } from "../dist/formats/formats.js";
import { createEngine, type FormatName, type Tensor } from "../dist/index.js";
import { ROW_COUNTS as TUNED_ROWS, SHAPES as TUNED_SHAPES } from "./workload.ts";

type Shape = readonly [number, number];

interface Cell {
  readonly contender: string;
  readonly shape: string;
  readonly m: number;
  readonly rate: number;
  /** Of the nearest tuned shape's rate. */
  readonly share: number;
  /** The time for a row, over the least that any smaller M took. */
  readonly rise: number;
}

const SHAPES: readonly Shape[] = [
  [1000, 1000],
  [1000, 2880],
  [50257, 1000],
  [50257, 96],
  [96, 50257],
  [32768, 32],
  [32, 32768],
  [131072, 8],
  [1, 1048576],
];
const ROW_COUNTS = [1, 2, 3, 4, 5, 6, 7, 8, 33, 128, 2048];
const MOST_TUNED_ROWS = Math.max(...TUNED_ROWS);
/** Larger products are left out. */
const MOST_WORK = 1e10;
const MOST_VALUES = 2 ** 27;
const TURN_MILLISECONDS = 4;
const [LEAST_SHARE, MOST_RISE] = [0.6, 1.15];

const options = new Command("npm run bench:sweep --")
  .addOption(formatsOption(FORMAT_NAMES, "all"))
  .addOption(threadsOption())
  .addOption(
    new Option("--call <way>", "matmul with `out`, without it, or async")
      .choices(["out", "new", "async"])
      .default("out"),
  )
  .option("--rounds <count>", "turns that each product takes", parseCount, 3)
  .option("--json <file>", "also write every figure to this file")
  .parse()
  .opts<{ formats: FormatName[]; threads?: number; call: string; rounds: number; json?: string }>();

const engine = await createEngine({ threads: options.threads });
const values = gaussian(MOST_VALUES, 1);
const results = new Float32Array(MOST_VALUES).fill(1);

const nameOf = ([n, k]: Shape): string => `${n} x ${k}`;

function nearestTuned([n, k]: Shape): Shape {
  const distance = ([rows, columns]: Shape): number => Math.hypot(Math.log(n / rows), Math.log(k / columns));
  return TUNED_SHAPES.toSorted((a, b) => distance(a) - distance(b))[0];
}

function rowCountsOf(shape: Shape): number[] {
  const [n, k] = shape;
  const most = Math.min(MOST_WORK / (n * k), MOST_VALUES / Math.max(n, k));
  return ROW_COUNTS.filter((m) => m <= (SHAPES.includes(shape) ? most : MOST_TUNED_ROWS));
}

/** Every mode, shape and M of a format takes turns with the others. */
async function measure(format: FormatName): Promise<Cell[]> {
  const tensors: Tensor[] = [];
  const shapes = [...TUNED_SHAPES, ...SHAPES];
  const tasks: Task[] = [];
  for (const shape of shapes) {
    const [n, k] = shape;
    const matrix = { values: values.subarray(-n * k), n, k };
    const w = engine.quantize(matrix.values, { shape, format });
    tensors.push(w);
    for (const activations of usualModes(format)) {
      for (const m of rowCountsOf(shape)) {
        const x = values.subarray(0, m * k);
        const settings = { activations, out: options.call === "new" ? undefined : results.subarray(0, m * n) };
        const isAsync = options.call === "async";
        const run = () => (isAsync ? engine.matmulAsync(x, w, settings) : engine.matmul(x, w, settings));
        const name = `${activations} ${nameOf(shape)} ${m}`;
        checker(name, packOurs(engine, w)(activations), x, matrix)(await run());
        tasks.push({ name, work: m * n * k, isAsync, run });
      }
    }
  }
  const rates = await race(tasks, options.rounds, TURN_MILLISECONDS);
  for (const w of tensors) w.dispose();
  return usualModes(format).flatMap((mode) =>
    shapes.flatMap((shape) =>
      rowCountsOf(shape).map((m, index, counts): Cell => {
        const rateOf = (of: Shape, rows: number): number => 1e9 * rates[`${mode} ${nameOf(of)} ${rows}`];
        const rate = rateOf(shape, m);
        const share = rate / rateOf(nearestTuned(shape), Math.min(m, MOST_TUNED_ROWS));
        const rise = Math.max(...counts.slice(0, index).map((rows) => rateOf(shape, rows)), 0) / rate;
        return { contender: `${format} ${mode}`, shape: nameOf(shape), m, rate, share, rise };
      }),
    ),
  );
}

function summarize(shape: string, cells: readonly Cell[]): string[] {
  const [slowest] = cells.toSorted((a, b) => a.share - b.share);
  const [steepest] = cells.toSorted((a, b) => b.rise - a.rise);
  const where = ({ contender, m }: Cell): string => `${contender}, M = ${m}`;
  const count = (isMiss: (cell: Cell) => boolean): string => String(cells.filter(isMiss).length);
  return [
    shape,
    String(cells.length),
    `${percent(slowest.share, 0)} (${where(slowest)}, ${giga(slowest.rate)} G)`,
    count(({ share }) => share < LEAST_SHARE),
    `${percent(steepest.rise - 1, 0)} (${where(steepest)})`,
    count(({ rise }) => rise > MOST_RISE),
  ];
}

const cells: Cell[] = [];
for (const format of options.formats) {
  console.error(format);
  cells.push(...(await measure(format)));
}
const rows = [...TUNED_SHAPES, ...SHAPES].map(nameOf).map((name) =>
  summarize(
    name,
    cells.filter(({ shape }) => shape === name),
  ),
);
console.log(renderTable(["N x K", "Cells", "Least share", "Under 60%", "Most rise for a row", "Over 15%"], rows));
if (options.json) writeFileSync(options.json, JSON.stringify(cells));
