import { stderr, stdin, stdout } from "node:process";
import { createInterface } from "node:readline";
import { Command } from "commander";
import { describeGeneration } from "../bench/wording.ts";
import { createEngine } from "../index.ts";
import {
  type GenerateOptions,
  type LoadOptions,
  loadModel,
  type Message,
  type Model,
  type Prompt,
} from "../llm/index.ts";
import { addModelOptions, formatOption, numberUpTo, parseCount, repeated, SOURCE_HELP } from "./options.ts";
import { ProgressBar } from "./progress.ts";
import { printable, printableLines } from "./terminal.ts";

interface Flags extends LoadOptions, GenerateOptions {
  readonly prompt?: string;
  readonly system?: string;
  readonly raw?: boolean;
  readonly threads?: number;
  readonly json?: boolean;
}

/** How to answer, and how to show it. */
interface Answering {
  readonly model: Model;
  readonly options: GenerateOptions;
  readonly json: boolean | undefined;
}

/** An abort just ends the answer. */
async function answer({ model, options, json }: Answering, prompt: Prompt, signal?: AbortSignal): Promise<string> {
  const generation = model.generate(prompt, { ...options, signal });
  let text = "";
  try {
    for await (const piece of generation) {
      text += piece;
      if (!json) stdout.write(printableLines(piece));
      if (!stdout.writable) break;
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
  if (json) {
    console.log(printable(JSON.stringify({ text, ...generation.stats })));
  } else {
    stdout.write("\n");
    console.error(`[${describeGeneration(generation.stats, "--max-tokens")}]`);
  }
  return text;
}

/** Each line is a turn, or with no `history` a text to continue. Ctrl-C ends an answer, or else the chat. */
async function chat(answering: Answering, history: Message[] | undefined): Promise<void> {
  const lines = createInterface({ input: stdin, output: stdin.isTTY ? stderr : undefined, prompt: "> " });
  let interruption: AbortController | undefined;
  let isOpen = true;
  lines.on("SIGINT", () => (interruption ? interruption.abort() : lines.close()));
  lines.on("close", () => (isOpen = false));
  if (stdin.isTTY) console.error("Ctrl-C stops an answer, and Ctrl-D leaves.");
  lines.prompt();
  try {
    for await (const line of lines) {
      interruption = new AbortController();
      const turn = { role: "user", content: line.trim() };
      try {
        const reply =
          turn.content &&
          (await answer(answering, history ? [...history, turn] : line.replace(/^\ufeff/, ""), interruption.signal));
        if (turn.content) history?.push(turn, { role: "assistant", content: reply });
      } catch (error) {
        if (!stdin.isTTY || !(error instanceof RangeError)) throw error;
        console.error(`That turn is dropped: ${printable(error.message)}`);
      }
      interruption = undefined;
      if (isOpen) lines.prompt();
    }
  } finally {
    lines.close();
  }
}

async function run(source: string, flags: Flags): Promise<void> {
  const { prompt, system, raw, threads, json, maxTokens, temperature, topK, topP, seed, stop, ...loading } = flags;
  if (raw && system !== undefined) throw new Error("--system needs the chat template, which --raw leaves out");
  const engine = await createEngine({ threads });
  const bar = new ProgressBar();
  const onProgress = (share: number): void => bar.show("Loading", share);
  const model = await loadModel(engine, source, { ...loading, onProgress, onDownload: bar.onDownload }).finally(() =>
    bar.stop(),
  );
  for (const note of model.info.notes) console.error(printable(note));
  // Its error says why there is no tokenizer.
  model.tokenize("");
  const answering = { model, json, options: { maxTokens, temperature, topK, topP, seed, stop } };
  const opening = system === undefined ? [] : [{ role: "system", content: system }];
  const history = system !== undefined || (model.info.hasChatTemplate && !raw) ? opening : undefined;
  if (prompt === undefined) await chat(answering, history);
  else await answer(answering, history ? [...history, { role: "user", content: prompt }] : prompt);
}

export const runCommand: Command = new Command("run")
  .description("answer a prompt, or chat, with a Llama, Qwen3 or gpt-oss model")
  .argument("<source>", SOURCE_HELP)
  .option("-p, --prompt <text>", "answer this and exit (default: a chat, with a turn on each line of input)")
  .option("--system <text>", "a system message")
  .option("--raw", "continue the text as it is, without the chat template")
  .option("--max-tokens <count>", "the most tokens in an answer", parseCount, 1024)
  .option(
    "--temperature <number>",
    "0 takes the likeliest token (default: as the checkpoint says, or 0)",
    numberUpTo(100),
  )
  .option("--top-k <count>", "draw from so many tokens; 0 is no limit", numberUpTo(2 ** 32 - 1, true))
  .option("--top-p <share>", "draw from the tokens that have this share of the probability", numberUpTo(1))
  .option("--seed <number>", "for repeatable sampling", numberUpTo(2 ** 32 - 1, true))
  .option("--stop <text>", "end the answer before this text (repeatable)", repeated)
  .addOption(formatOption("quantize while loading, to"))
  .option("--json", "print each answer as a line of JSON")
  .addHelpText(
    "after",
    '\nExample:\n  narrowfloat run hf:HuggingFaceTB/SmolLM2-135M-Instruct --format nvfp4 -p "Why is the sky blue?"',
  )
  .action(run);
addModelOptions(runCommand);
