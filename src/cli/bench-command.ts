import { Command, InvalidArgumentError, Option } from "commander";
import { type BenchReport, DEFAULT_PLAN, type ThreadsPlan } from "../bench/plan.ts";
import { measureOnThreads } from "../bench/products.ts";
import { describeRun, measurementRows, RATE_LEGEND } from "../bench/wording.ts";
import { checkInteger } from "../core/arguments.ts";
import { MAX_THREADS } from "../core/create.ts";
import { ACTIVATIONS } from "../core/matmul.ts";
import { formatsOption, listOf, oneOf, parseCount, parseSides, simdOption } from "./options.ts";
import { ProgressBar } from "./progress.ts";
import { renderTable } from "./table.ts";
import { printJson } from "./terminal.ts";

interface Flags extends ThreadsPlan {
  readonly json?: boolean;
}

/** The most values in the weights, the activations or the result: enough for a 201088 x 2880 matrix. */
const MAX_VALUES = 2 ** 30;

function parseShape(text: string): [number, number] {
  const sides = parseSides(text);
  if (!sides) throw new InvalidArgumentError("Each must be N and K, such as 4096x4096.");
  return sides;
}

/** Before anything is timed. */
function checkSizes({ shapes, rows, threads = [] }: Flags): void {
  for (const count of threads) checkInteger("--threads", count, 1, MAX_THREADS);
  const m = Math.max(...rows);
  for (const [n, k] of shapes) {
    if (Math.max(n * k, m * k, m * n) > MAX_VALUES)
      throw new Error(`${n}x${k} with ${m} rows is too large: no matrix may have more than ${MAX_VALUES} values`);
  }
}

function render({ runtime, runs }: BenchReport, { shapes, rows }: Flags): string {
  const parts = runs.flatMap((run) => [
    describeRun(runtime, run),
    ...shapes.map(([n, k]) =>
      renderTable(
        [`${n} x ${k}`, ...rows.map((m) => `M = ${m}`)],
        measurementRows(run.measurements.filter((cell) => cell.n === n && cell.k === k)),
      ),
    ),
  ]);
  const notes = new Set(runs.flatMap((run) => run.notes));
  return [...parts, [RATE_LEGEND, ...notes].join("\n")].join("\n\n");
}

async function run(flags: Flags): Promise<void> {
  checkSizes(flags);
  const bar = new ProgressBar();
  const report = await measureOnThreads({ ...flags, onProgress: bar.show }).finally(() => bar.stop());
  if (flags.json) printJson(report);
  else console.log(render(report, flags));
}

export const benchCommand: Command = new Command("bench")
  .description("measure the speed of matmul in this runtime, beside the machine's limits")
  .addOption(formatsOption(DEFAULT_PLAN.formats))
  .option(
    "--activations <list>",
    "modes: auto, f32, bf16, int8 or formats (default: auto, and int8 for the integer formats)",
    listOf(oneOf(ACTIVATIONS, "modes")),
  )
  .addOption(
    new Option("--shapes <list>", "N and K of the weights")
      .argParser(listOf(parseShape))
      .default(DEFAULT_PLAN.shapes, DEFAULT_PLAN.shapes.map((sides) => sides.join("x")).join()),
  )
  .addOption(
    new Option("--rows <list>", "M of the activations")
      .argParser(listOf(parseCount))
      .default(DEFAULT_PLAN.rows, DEFAULT_PLAN.rows.join()),
  )
  .option("--threads <list>", "thread counts (default: 1, and the cores available up to 8)", listOf(parseCount))
  .addOption(simdOption())
  .option("--rounds <count>", "turns that each measurement takes", parseCount, DEFAULT_PLAN.rounds)
  .option("--json", "print JSON")
  .addHelpText(
    "after",
    "\nExample:\n  narrowfloat bench --formats mxfp4,hif4 --shapes 2880x2880 --rows 1,32 --threads 1,4",
  )
  .action(run);
