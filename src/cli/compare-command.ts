import { Command } from "commander";
import { type Comparison, compare, TIMED_ROWS } from "../bench/compare.ts";
import { checkpointMatrices, sampleMatrices } from "../bench/matrices.ts";
import { giga, percent } from "../bench/wording.ts";
import { openCheckpoint } from "../checkpoint/index.ts";
import { counted } from "../core/counted.ts";
import { type Block, FORMAT_NAMES, type ScaleRuleName } from "../formats/formats.ts";
import { type Activations, createEngine, type EngineOptions, type FormatName } from "../index.ts";
import {
  activationsOption,
  blockOption,
  checkApplies,
  describeRecipe,
  formatsOption,
  parseCount,
  SOURCE_HELP,
  scaleOption,
  simdOption,
  threadsOption,
} from "./options.ts";
import { ProgressBar } from "./progress.ts";
import { renderTable } from "./table.ts";
import { printable, printJson } from "./terminal.ts";

interface Flags extends EngineOptions {
  readonly formats: readonly FormatName[];
  readonly scale?: ScaleRuleName;
  readonly block?: Block;
  readonly activations: Activations;
  readonly maxValues: number;
  readonly json?: boolean;
}

function render({ source, matrices, values, simd, threads, activations, formats, notes }: Comparison): string {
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
${simd} SIMD, ${counted(threads, "thread")}, "${activations}" activations

${table}

Errors are relative RMS. Speeds are billions of values, or of multiply-adds, a second.
${notes.join("\n")}`.trimEnd();
}

async function run(source: string | undefined, flags: Flags): Promise<void> {
  checkApplies(flags.formats, flags.scale, flags.block);
  const bar = new ProgressBar();
  const checkpoint = source === undefined ? undefined : await openCheckpoint(source, { onDownload: bar.onDownload });
  try {
    const engine = await createEngine({ threads: flags.threads, simd: flags.simd });
    const set = checkpoint
      ? checkpointMatrices(engine, checkpoint, source as string, flags.maxValues)
      : sampleMatrices();
    const comparing = compare(engine, set, { ...flags, onProgress: bar.show });
    const comparison = await comparing.finally(() => bar.stop());
    const shown = { ...comparison, source: printable(comparison.source), notes: comparison.notes.map(printable) };
    if (flags.json) printJson(shown);
    else console.log(render(shown));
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
  .addOption(activationsOption())
  .addOption(threadsOption())
  .addOption(simdOption())
  .option("--max-values <count>", "sample a file that has more values than this", parseCount, 2 ** 28)
  .option("--json", "print JSON")
  .addHelpText("after", "\nExample:\n  narrowfloat compare model.safetensors --formats mxfp4,nvfp4,hif4 --scale search")
  .action(run);
