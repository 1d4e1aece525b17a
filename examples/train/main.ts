// npm run train: one small model under each recipe.

import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { Command } from "commander";
import { createEngine } from "narrowfloat";
import { RECIPES, type RecipeName } from "narrowfloat/train";
import { listOf, numberUpTo, oneOf, parseCount, threadsOption } from "../../src/cli/options.ts";
import { ProgressBar } from "../../src/cli/progress.ts";
import { renderTable } from "../../src/cli/table.ts";
import { printable } from "../../src/cli/terminal.ts";
import { bigramLoss, readCorpus } from "./corpus.ts";
import { CHART_START, chartOf, HEADINGS, rowsOf } from "./report.ts";
import { type Settings, train } from "./training.ts";

interface Flags extends Settings {
  readonly recipes: readonly RecipeName[];
  readonly output: string;
  readonly threads?: number;
}

const NAMES = Object.keys(RECIPES) as RecipeName[];

/** Before the training, which would be lost. Only a chart is ever replaced. */
function checkOutput(path: string): void {
  appendFileSync(path, "");
  const old = readFileSync(path, "latin1");
  if (old !== "" && !old.startsWith(CHART_START)) throw new Error(`${path} is there, and is not one of these charts`);
}

async function run(path: string | undefined, { recipes, output, threads, ...settings }: Flags): Promise<void> {
  const corpus = readCorpus(path);
  checkOutput(output);
  const engine = await createEngine({ threads });
  const bar = new ProgressBar();
  let steps = 0;
  try {
    const runs = recipes.map((recipe) =>
      train(engine, corpus, recipe, settings, () => bar.show(recipe, ++steps / settings.steps / recipes.length)),
    );
    const bigram = bigramLoss(corpus);
    writeFileSync(output, chartOf(runs, bigram));
    bar.stop();
    console.log(
      `${renderTable(HEADINGS, rowsOf(runs))}\n\nA bigram model's loss is ${bigram.toFixed(4)}. Wrote ${printable(output)}`,
    );
  } finally {
    bar.stop();
  }
}

await new Command("npm run train --")
  .description("train a byte-level language model under each recipe, and chart the held-out losses")
  .argument("[text]", "a file to learn (default: this repository's source)")
  .option("--recipes <list>", "separated by commas", listOf(oneOf(NAMES, "recipes")), NAMES)
  .option("--steps <count>", "of 256 bytes each", parseCount, 700)
  .option("--seed <number>", "for the weights, the batches and the rounding", numberUpTo(2 ** 29, true), 1)
  .option("--no-keep-output", "put the output layer under the recipe too, and not in BF16")
  .option("-o, --output <path>", "the chart", "losses.svg")
  .addOption(threadsOption())
  .action(run)
  .parseAsync()
  .catch((error: Error) => {
    console.error(`error: ${printable(error.message)}`);
    process.exitCode = 1;
  });
