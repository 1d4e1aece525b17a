import { Command, InvalidArgumentError, Option } from "commander";
import { type BenchPlan, type BenchResult, type Measurement, measureProducts } from "../bench/products.ts";
import { checkInteger } from "../core/arguments.ts";
import { defaultThreads, MAX_THREADS } from "../core/create.ts";
import { ACTIVATIONS } from "../core/matmul.ts";
import { runtimeName } from "../runtime/host.ts";
import { formatsOption, listOf, oneOf, parseCount, parseSides, simdOption } from "./options.ts";
import { renderTable } from "./table.ts";
import { showProgress } from "./terminal.ts";

interface Flags extends Omit<BenchPlan, "threads"> {
  readonly threads?: readonly number[];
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

function renderCell({ multiplyAddsPerSecond, weightBytesPerSecond, shareOfLimit }: Measurement): string {
  const [rate, bandwidth] = [multiplyAddsPerSecond, weightBytesPerSecond].map((each) => (each / 1e9).toFixed(1));
  return `${rate} G ${bandwidth.padStart(5)} GB/s ${(100 * shareOfLimit).toFixed(0).padStart(3)}%`;
}

function render({ simd, threads, limits, measurements }: BenchResult, { shapes, rows }: Flags): string {
  const [read, int8, int16, f32] = [limits.read, limits.int8, limits.int16, limits.f32].map((rate) =>
    (rate / 1e9).toFixed(1),
  );
  const tables = shapes.map(([n, k]) => {
    const cells = measurements.filter((cell) => cell.n === n && cell.k === k);
    const lines = [...new Set(cells.map(({ contender }) => contender))].map((name) => [
      name,
      ...cells.filter(({ contender }) => contender === name).map(renderCell),
    ]);
    return renderTable([`${n} x ${k}`, ...rows.map((m) => `M = ${m}`)], lines);
  });
  const title = `${runtimeName()}, ${simd} SIMD, ${threads} ${threads === 1 ? "thread" : "threads"}`;
  return [`${title}. Limits: read ${read} GB/s; int8 ${int8} G, int16 ${int16} G, f32 ${f32} G`, ...tables, ""].join(
    "\n\n",
  );
}

const LEGEND = `G is billions of multiply-adds a second, and GB/s is of weights. The share is of the limit for reading if M = 1,
and otherwise of that for the operands that the mode multiplies.`;

async function run(flags: Flags): Promise<void> {
  checkSizes(flags);
  const runs: BenchResult[] = [];
  for (const threads of new Set(flags.threads ?? [1, defaultThreads()])) {
    const result = await measureProducts({ ...flags, threads, onProgress: showProgress });
    showProgress("");
    if (!flags.json) process.stdout.write(render(result, flags));
    runs.push(result);
  }
  const notes = new Set(runs.flatMap((result) => result.notes));
  console.log(flags.json ? JSON.stringify({ runtime: runtimeName(), runs }, null, 2) : [LEGEND, ...notes].join("\n"));
}

export const benchCommand: Command = new Command("bench")
  .description("measure the speed of matmul in this runtime, beside the machine's limits")
  .addOption(formatsOption(["mxfp4", "nvfp4", "fp8-e4m3", "hif8", "bf16"]))
  .option(
    "--activations <list>",
    "modes: auto, f32, bf16, int8 or formats (default: auto, and int8 for the integer formats)",
    listOf(oneOf(ACTIVATIONS, "modes")),
  )
  .addOption(
    new Option("--shapes <list>", "N and K of the weights")
      .argParser(listOf(parseShape))
      .default([[4096, 4096]], "4096x4096"),
  )
  .addOption(
    new Option("--rows <list>", "M of the activations").argParser(listOf(parseCount)).default([1, 8, 128], "1,8,128"),
  )
  .option("--threads <list>", "thread counts (default: 1, and the cores available up to 8)", listOf(parseCount))
  .addOption(simdOption())
  .option("--rounds <count>", "turns that each measurement takes", parseCount, 3)
  .option("--json", "print JSON")
  .addHelpText(
    "after",
    "\nExample:\n  narrowfloat bench --formats mxfp4,hif4 --shapes 2880x2880 --rows 1,32 --threads 1,4",
  )
  .action(run);
