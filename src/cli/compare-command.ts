import { Command, Option } from "commander";
import { openCheckpoint } from "../checkpoint/index.ts";
import { ACTIVATIONS } from "../core/matmul.ts";
import { type Block, FORMAT_NAMES, FORMATS, type ScaleRuleName } from "../formats/formats.ts";
import { type Activations, createEngine, type EngineOptions, type FormatName } from "../index.ts";
import { type Comparison, compare, TIMED_ROWS } from "./compare.ts";
import { checkpointMatrices, sampleMatrices } from "./matrices.ts";
import {
  blockOption,
  describeRecipe,
  formatsOption,
  parseCount,
  rulesOf,
  SOURCE_HELP,
  scaleOption,
  simdOption,
  threadsOption,
} from "./options.ts";
import { renderTable } from "./table.ts";
import { printable, showProgress } from "./terminal.ts";

interface Flags extends EngineOptions {
  readonly formats: readonly FormatName[];
  readonly scale?: ScaleRuleName;
  readonly block?: Block;
  readonly activations: Activations;
  readonly maxValues: number;
  readonly json?: boolean;
}

/** An option that applied to no format would give a table that looks like an answer. */
function checkApplies({ formats, scale, block }: Flags): void {
  const chosen = formats.map((name) => FORMATS[name]);
  if (scale && !rulesOf(chosen).includes(scale))
    throw new Error(
      `--scale ${scale} is not a rule of ${formats.join(" or ")} (rules: ${rulesOf(chosen).join(", ") || "none"})`,
    );
  if (block && !chosen.some(({ scaling }) => scaling === "f32"))
    throw new Error(`--block cannot be chosen for ${formats.join(" or ")}`);
}

function render({ source, matrices, values, simd, threads, activations, formats, notes }: Comparison): string {
  const percent = (share: number): string => (Number.isFinite(share) ? `${(100 * share).toFixed(2)}%` : "overflow");
  const giga = (rate: number): string => (rate / 1e9).toFixed(rate < 1e10 ? 2 : 1);
  const table = renderTable(
    [
      "format",
      "scale",
      "bits/value",
      "weight error",
      "product error",
      "quantize",
      ...TIMED_ROWS.map((m) => `matmul M=${m}`),
    ],
    formats.map((result) => [
      result.format,
      describeRecipe(result.scale, result.block),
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

async function run(source: string | undefined, flags: Flags): Promise<void> {
  checkApplies(flags);
  const onDownload = (file: string, bytes: number, total: number): void =>
    showProgress(`Downloading ${printable(file)}: ${Math.floor((100 * bytes) / total)}%`);
  const checkpoint = source === undefined ? undefined : await openCheckpoint(source, { onDownload });
  try {
    const engine = await createEngine({ threads: flags.threads, simd: flags.simd });
    const set = checkpoint
      ? checkpointMatrices(engine, checkpoint, source as string, flags.maxValues)
      : sampleMatrices();
    const comparison = await compare(engine, set, { ...flags, onProgress: showProgress });
    showProgress("");
    const shown = { ...comparison, source: printable(comparison.source), notes: comparison.notes.map(printable) };
    console.log(flags.json ? JSON.stringify(shown, null, 2) : render(shown));
  } finally {
    await checkpoint?.close();
  }
}

export const compareCommand: Command = new Command("compare")
  .description("quantize matrices to each format, and print size, error and speed")
  .argument("[source]", `${SOURCE_HELP} (default: a built-in sample)`)
  .addOption(formatsOption(FORMAT_NAMES, "all"))
  .addOption(scaleOption("for the formats that have this rule"))
  .addOption(blockOption())
  .addOption(
    new Option("--activations <mode>", "what matmul does with activations").choices(ACTIVATIONS).default("auto"),
  )
  .addOption(threadsOption())
  .addOption(simdOption())
  .option("--max-values <count>", "sample a file that has more values than this", parseCount, 2 ** 28)
  .option("--json", "print JSON")
  .addHelpText("after", "\nExample:\n  narrowfloat compare model.safetensors --formats mxfp4,nvfp4,hif4 --scale search")
  .action(run);
