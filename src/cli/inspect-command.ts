import { Command } from "commander";
import { formatBytes } from "../bench/wording.ts";
import { type Checkpoint, openCheckpoint, type TensorInfo } from "../checkpoint/index.ts";
import { describeRecipe, SOURCE_HELP } from "./options.ts";
import { ProgressBar } from "./progress.ts";
import { renderTable } from "./table.ts";
import { printable, printJson } from "./terminal.ts";

interface Flags {
  readonly headersOnly?: boolean;
  readonly json?: boolean;
}

interface Listed extends Omit<TensorInfo, "error"> {
  readonly name: string;
  readonly values: number;
  readonly fault: string | undefined;
}

async function list(checkpoint: Checkpoint, { headersOnly }: Flags, bar: ProgressBar): Promise<Listed[]> {
  const listed: Listed[] = [];
  for (const [name, { error, ...info }] of checkpoint.tensors) {
    bar.show("Checking scales", listed.length / checkpoint.tensors.size);
    const fault = error || !headersOnly ? await checkpoint.check(name) : undefined;
    listed.push({ name, ...info, values: info.shape.reduce((product, size) => product * size, 1), fault });
  }
  return listed.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

function totalsOf(
  tensors: readonly Listed[],
): { format: string; tensors: number; values: number; byteLength: number }[] {
  return [...new Set(tensors.map(({ format }) => format))].map((format) => {
    const alike = tensors.filter((tensor) => tensor.format === format);
    const sum = (key: "values" | "byteLength"): number => alike.reduce((total, tensor) => total + tensor[key], 0);
    return { format, tensors: alike.length, values: sum("values"), byteLength: sum("byteLength") };
  });
}

function render(tensors: readonly Listed[]): string {
  const faults = tensors
    .filter(({ fault }) => fault)
    .map(({ name, fault }) => printable(`${JSON.stringify(name)} ${fault}`));
  return [
    renderTable(
      ["tensor", "shape", "format", "size"],
      tensors.map((tensor) => [
        printable(tensor.name),
        tensor.shape.join(" x ") || "scalar",
        describeRecipe(tensor.format, tensor.block),
        formatBytes(tensor.byteLength),
      ]),
    ),
    renderTable(
      ["format", "tensors", "values", "size", "bits/value"],
      totalsOf(tensors).map(({ format, tensors: count, values, byteLength }) => [
        format,
        String(count),
        values.toLocaleString("en"),
        formatBytes(byteLength),
        values > 0 ? ((8 * byteLength) / values).toFixed(2) : "",
      ]),
    ),
    faults.length > 0 ? [`Faults: ${faults.length}`, ...faults].join("\n") : "No faults found.",
  ].join("\n\n");
}

async function run(source: string, flags: Flags): Promise<void> {
  const bar = new ProgressBar();
  const checkpoint = await openCheckpoint(source);
  const tensors = await list(checkpoint, flags, bar).finally(() => {
    bar.stop();
    return checkpoint.close();
  });
  if (flags.json) printJson({ source, tensors, formats: totalsOf(tensors) });
  else console.log(render(tensors));
}

export const inspectCommand: Command = new Command("inspect")
  .description("list a checkpoint's tensors, formats and sizes, and faults such as NaN scales")
  .argument("<source>", SOURCE_HELP)
  .option("--headers-only", "do not read the scales, which for GGUF means all the data")
  .option("--json", "print JSON")
  .addHelpText("after", "\nExample:\n  narrowfloat inspect hf:HuggingFaceTB/SmolLM2-135M-Instruct")
  .action(run);
