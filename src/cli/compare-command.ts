import { Command, InvalidArgumentError, Option } from "commander";
import { openFile } from "../checkpoint/file.ts";
import { ACTIVATIONS } from "../core/matmul.ts";
import { type Block, FORMAT_NAMES, FORMATS, type Format, type ScaleRuleName } from "../formats/formats.ts";
import { type Activations, createEngine, type EngineOptions, type FormatName } from "../index.ts";
import { type Comparison, compare, TIMED_ROWS } from "./compare.ts";
import { fileMatrices, sampleMatrices } from "./matrices.ts";
import { formatsOption, parseCount, parseSides, simdOption } from "./options.ts";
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

function parseBlock(text: string): Block {
  const name = text.trim().toLowerCase();
  if (name === "row" || name === "tensor") return name;
  const sides = parseSides(name);
  if (!sides)
    throw new InvalidArgumentError("It must be row, tensor, or rows and columns from 1 to 99999999, such as 128x128.");
  return sides;
}

function rulesOf(formats: readonly Format[]): ScaleRuleName[] {
  return [...new Set(formats.flatMap(({ scaleRules }) => scaleRules))];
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
      [result.scale, typeof result.block === "object" ? result.block.join("x") : result.block]
        .filter(Boolean)
        .join(", "),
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
  checkApplies(flags);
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
  .addOption(formatsOption(FORMAT_NAMES, "all"))
  .addOption(
    new Option("--scale <rule>", "for the formats that have this rule").choices(rulesOf(Object.values(FORMATS))),
  )
  .option("--block <block>", "for FP8 and HiF8: row (default), tensor, or such as 128x128", parseBlock)
  .addOption(
    new Option("--activations <mode>", "what matmul does with activations").choices(ACTIVATIONS).default("auto"),
  )
  .option("--threads <count>", "threads (default: the cores available, at most 8)", parseCount)
  .addOption(simdOption())
  .option("--max-values <count>", "sample a file that has more values than this", parseCount, 2 ** 28)
  .option("--json", "print JSON")
  .addHelpText("after", "\nExample:\n  narrowfloat compare model.safetensors --formats mxfp4,nvfp4,hif4 --scale search")
  .action(run);
