import { Command, InvalidArgumentError, Option } from "commander";
import { openFile } from "../checkpoint/file.ts";
import { ACTIVATIONS } from "../core/matmul.ts";
import { FORMAT_NAMES } from "../formats/formats.ts";
import { type Activations, createEngine, type EngineOptions, type FormatName } from "../index.ts";
import { type Comparison, compare, TIMED_ROWS } from "./compare.ts";
import { fileMatrices, sampleMatrices } from "./matrices.ts";
import { renderTable } from "./table.ts";
import { printable, showProgress } from "./terminal.ts";

interface Flags extends EngineOptions {
  readonly formats: readonly FormatName[];
  readonly activations: Activations;
  readonly maxValues: number;
  readonly json?: boolean;
}

function parseCount(text: string): number {
  const count = Number(text);
  if (!Number.isSafeInteger(count) || count < 1)
    throw new InvalidArgumentError("It must be a whole number, 1 or more.");
  return count;
}

function parseFormats(text: string): FormatName[] {
  const names = text.split(",").map((name) => name.trim().toLowerCase() as FormatName);
  if (names.every((name) => FORMAT_NAMES.includes(name))) return [...new Set(names)];
  throw new InvalidArgumentError(`The formats are ${FORMAT_NAMES.join(", ")}.`);
}

function render({ source, matrices, values, simd, threads, activations, formats, notes }: Comparison): string {
  const percent = (share: number): string => (Number.isFinite(share) ? `${(100 * share).toFixed(2)}%` : "overflow");
  const giga = (rate: number): string => (rate / 1e9).toFixed(rate < 1e10 ? 2 : 1);
  const table = renderTable(
    ["format", "bits/value", "weight error", "product error", "quantize", ...TIMED_ROWS.map((m) => `matmul M=${m}`)],
    formats.map((result) => [
      result.format,
      result.bitsPerValue.toFixed(2),
      percent(result.weightError),
      percent(result.productError),
      giga(result.quantizeValuesPerSecond),
      ...TIMED_ROWS.map((m) => giga(result.matmulMultiplyAddsPerSecond[m])),
    ]),
  );
  return `${source}: ${matrices} ${matrices === 1 ? "matrix" : "matrices"}, ${values.toLocaleString("en")} values
${simd} SIMD, ${threads} ${threads === 1 ? "thread" : "threads"}, "${activations}" activations

${table}

Errors are relative RMS. Speeds are billions of values, or of multiply-adds, a second.
${notes.join("\n")}`.trimEnd();
}

async function run(path: string | undefined, flags: Flags): Promise<void> {
  const file = path === undefined ? undefined : await openFile(path);
  try {
    const set = file ? await fileMatrices(file, flags.maxValues) : sampleMatrices();
    const engine = await createEngine({ threads: flags.threads, simd: flags.simd });
    const comparison = await compare(engine, set, { ...flags, onProgress: showProgress });
    showProgress("");
    const shown = { ...comparison, source: printable(comparison.source), notes: comparison.notes.map(printable) };
    console.log(flags.json ? JSON.stringify(shown, null, 2) : render(shown));
  } finally {
    await file?.close();
  }
}

export const compareCommand: Command = new Command("compare")
  .description("quantize matrices to each format, and print size, error and speed")
  .argument("[source]", "a .safetensors file with F32, F16 or BF16 matrices (default: a built-in sample)")
  .addOption(
    new Option("--formats <list>", "formats, separated by commas")
      .argParser(parseFormats)
      .default(FORMAT_NAMES, FORMAT_NAMES.join()),
  )
  .addOption(
    new Option("--activations <mode>", "what matmul does with activations").choices(ACTIVATIONS).default("auto"),
  )
  .option("--threads <count>", "threads (default: the cores available, at most 8)", parseCount)
  .addOption(new Option("--simd <build>", "kernels to use").choices(["auto", "plain", "relaxed"]).default("auto"))
  .option("--max-values <count>", "sample a file that has more values than this", parseCount, 2 ** 28)
  .option("--json", "print JSON")
  .addHelpText("after", "\nExample:\n  narrowfloat compare model.safetensors --activations int8")
  .action(run);
