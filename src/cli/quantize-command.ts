import { constants } from "node:os";
import { Command, Option } from "commander";
import { formatBytes, percent } from "../bench/wording.ts";
import { LAYOUT_NAMES } from "../checkpoint/convert/convert.ts";
import { type ConvertOptions, type ConvertReport, convertCheckpoint } from "../checkpoint/index.ts";
import { createEngine } from "../index.ts";
import {
  blockOption,
  describeRecipe,
  formatOption,
  keepDefaultsOption,
  keepOption,
  oneOf,
  SOURCE_HELP,
  threadsOption,
  weightScaleOption,
} from "./options.ts";
import { ProgressBar } from "./progress.ts";
import { renderTable } from "./table.ts";
import { printable, printJson } from "./terminal.ts";

interface Flags extends ConvertOptions {
  readonly output: string;
  readonly threads?: number;
  readonly json?: boolean;
}

const WORST_SHOWN = 5;

function render(output: string, { layout, sourceBytes, bytes, tensors, notes }: ConvertReport): string {
  const kinds = tensors.map(
    ({ format, block, error }) =>
      `${error === undefined ? "unchanged in" : "converted to"} ${describeRecipe(format, block)}`,
  );
  const counts = [...new Set(kinds)].sort().map((kind) => `${kinds.filter((each) => each === kind).length} ${kind}`);
  const lossy = tensors.filter(({ error = 0 }) => error > 0).sort((a, b) => (b.error ?? 0) - (a.error ?? 0));
  const worst = lossy.slice(0, WORST_SHOWN).map(({ name, error = 0 }) => [printable(name), percent(error)]);
  return [
    `Wrote ${printable(output)} (layout ${layout}): ${formatBytes(bytes)}, from ${formatBytes(sourceBytes)}\nTensors: ${counts.join("; ")}`,
    worst.length > 0 ? renderTable(["worst tensors", "relative error"], worst) : "No value changed.",
    ...notes.map(printable),
  ].join("\n\n");
}

/** Aborts on Ctrl-C or a polite kill, so that the unfinished output is cleared away. A second one ends the process. */
function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.once(name, () => {
      process.exitCode = 128 + constants.signals[name];
      controller.abort(new Error("interrupted, and nothing was written"));
    });
  }
  return controller.signal;
}

async function run(source: string, { output, threads, json, ...options }: Flags): Promise<void> {
  const signal = interruption();
  const engine = await createEngine({ threads });
  const bar = new ProgressBar();
  const onProgress = (share: number): void => bar.show("Converting", share);
  const converting = convertCheckpoint(engine, source, output, {
    ...options,
    signal,
    onProgress,
    onDownload: bar.onDownload,
  });
  const report = await converting.finally(() => bar.stop());
  process.exitCode = 0;
  if (json) printJson({ output, ...report });
  else console.log(render(output, report));
}

export const quantizeCommand: Command = new Command("quantize")
  .description("convert a checkpoint to another format or layout")
  .argument("<source>", SOURCE_HELP)
  .requiredOption("-o, --output <path>", "a .gguf file, or otherwise a folder of safetensors")
  .addOption(formatOption("one of").makeOptionMandatory())
  .addOption(weightScaleOption())
  .addOption(blockOption())
  .addOption(
    new Option(
      "--layout <name>",
      `${LAYOUT_NAMES.join(", ")} (default: the most widely read that has the format)`,
    ).argParser(oneOf(LAYOUT_NAMES, "layouts")),
  )
  .addOption(keepOption())
  .addOption(keepDefaultsOption())
  .option("--force", "replace the output if it exists")
  .addOption(threadsOption())
  .option("--json", "print JSON")
  .addHelpText(
    "after",
    "\nExample:\n  narrowfloat quantize hf:HuggingFaceTB/SmolLM2-135M-Instruct -o smol.gguf --format nvfp4 --keep layers.0",
  )
  .action(run);
