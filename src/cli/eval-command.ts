import { readFile } from "node:fs/promises";
import { Command, InvalidArgumentError, Option } from "commander";
import {
  type EvalOptions,
  type Evaluation,
  evaluate,
  STREAMS,
  type Variant,
  WINDOW_TOKENS,
} from "../bench/evaluate.ts";
import { SAMPLE_TEXT } from "../bench/sample-text.ts";
import { formatBytes, percent } from "../bench/wording.ts";
import { isQuantized } from "../checkpoint/layouts/logical.ts";
import { counted } from "../core/counted.ts";
import { ACTIVATIONS } from "../core/matmul.ts";
import { FORMAT_NAMES } from "../formats/formats.ts";
import { createEngine, type EngineInfo } from "../index.ts";
import { addModelOptions, checkApplies, listOf, oneOf, parseCount, SOURCE_HELP } from "./options.ts";
import { ProgressBar } from "./progress.ts";
import { renderTable } from "./table.ts";
import { printable, printJson } from "./terminal.ts";

interface Flags extends Omit<EvalOptions, "text" | "onProgress"> {
  readonly formats: readonly Variant[];
  /** A file's name. */
  readonly text?: string;
  readonly threads?: number;
  readonly json?: boolean;
}

const SHORTHANDS = new Map([
  ["all", FORMAT_NAMES.join()],
  ["w4a4", "nvfp4:nvfp4"],
  ["w8a8", "fp8-e4m3:fp8-e4m3"],
]);
const DEFAULT_FORMATS = "mxfp4,nvfp4,fp8-e4m3";

function parseVariant(text: string): Variant {
  const [format, activations, ...rest] = text.split(":");
  if (rest.length > 0) throw new InvalidArgumentError("A pair is weights:activations, such as mxfp4:int8.");
  return {
    format: oneOf(FORMAT_NAMES, "formats")(format),
    activations: activations === undefined ? undefined : oneOf(ACTIVATIONS, "modes")(activations),
  };
}

function parseVariants(text: string): Variant[] {
  return listOf(parseVariant)(listOf((item) => SHORTHANDS.get(item) ?? item)(text).join());
}

async function readText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error) => Promise.reject(new Error(`--text ${path}: ${error.message}`)));
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replaceAll("\r\n", "\n");
  } catch (error) {
    throw new Error(`--text ${path} cannot be read as UTF-8: ${(error as Error).message}`);
  }
}

function render({ stored, tokens, promptTokens, results, notes }: Evaluation, { simd, threads }: EngineInfo): string {
  const rates = STREAMS.map((streams) => (streams === 1 ? "tokens/s" : `${streams} streams`));
  const table = renderTable(
    [
      "weights",
      "activations",
      "memory",
      "cache/token",
      "first token",
      ...rates,
      "in matmul",
      "perplexity",
      "KL",
      "top-1",
    ],
    results.map((result) => [
      result.format ?? "as stored",
      result.activations,
      formatBytes(result.weightBytes),
      formatBytes(result.cacheBytesPerToken),
      `${result.firstTokenSeconds.toFixed(2)} s`,
      ...STREAMS.map((streams) => result.tokensPerSecond[streams].toFixed(1)),
      percent(result.matmulShare, 0),
      result.perplexity.toFixed(2),
      result.klDivergence.toFixed(4),
      percent(result.topAgreement, 1),
    ]),
  );
  const caveat = stored.some(isQuantized) ? " It is quantized already." : "";
  return `${table}

Speed is after a prompt of ${promptTokens} tokens, with ${simd} SIMD on ${counted(threads, "thread")}.
Quality is over ${counted(tokens, "token")}, in windows of up to ${WINDOW_TOKENS}.
KL divergence and top-1 agreement are against the model as stored (${stored.join(", ")}).${caveat}
${notes.map(printable).join("\n")}`.trimEnd();
}

async function run(source: string, { formats, text: path, threads, json, ...options }: Flags): Promise<void> {
  checkApplies(
    formats.map(({ format }) => format),
    options.scale,
    options.block,
  );
  const text = path === undefined ? SAMPLE_TEXT : await readText(path);
  const engine = await createEngine({ threads });
  const bar = new ProgressBar();
  const evaluating = evaluate(engine, source, formats, {
    ...options,
    text,
    onProgress: bar.show,
    onDownload: bar.onDownload,
  });
  const evaluation = await evaluating.finally(() => bar.stop());
  if (json) printJson({ source, simd: engine.info.simd, threads: engine.info.threads, ...evaluation });
  else console.log(render(evaluation, engine.info));
}

export const evalCommand: Command = new Command("eval")
  .description("run one model in several formats, and print memory, speed and quality")
  .argument("<source>", SOURCE_HELP)
  .addOption(
    new Option("--formats <list>", `formats or weights:activations pairs, separated by commas; also all, w4a4 and w8a8`)
      .argParser(parseVariants)
      .default(parseVariants(DEFAULT_FORMATS), DEFAULT_FORMATS),
  )
  .option("--text <file>", "UTF-8 text to measure quality on (default: a built-in one)")
  .option("--max-tokens <count>", "the most tokens of it to use", parseCount, 1024)
  .option("--json", "print JSON")
  .addHelpText(
    "after",
    "\nExample:\n  narrowfloat eval hf:HuggingFaceTB/SmolLM2-135M-Instruct --formats mxfp4,mxfp4:int8,w4a4 --keep layers.0",
  )
  .action(run);
addModelOptions(evalCommand);
