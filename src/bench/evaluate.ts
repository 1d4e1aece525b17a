// One model in several formats, under the same conditions. Only one of them is in memory at a time.

import { choicesFor } from "../core/recipe.ts";
import { type Activations, type Engine, FORMATS, type FormatName } from "../index.ts";
import { type LoadOptions, loadModel, type Model } from "../llm/index.ts";
import { matmulShare, randomPrompt, secondsToFirstToken, tokensPerSecond } from "./models.ts";
import type { OnProgress } from "./plan.ts";
import { type Prediction, type Quality, QualityMeter } from "./quality.ts";
import { median } from "./statistics.ts";

export interface Variant {
  readonly format: FormatName;
  /** In place of the options'. */
  readonly activations?: Activations | undefined;
}

export interface EvalOptions extends Omit<LoadOptions, "format" | "onProgress"> {
  readonly text: string;
  readonly maxTokens: number;
  readonly onProgress: OnProgress;
}

interface Speed {
  readonly firstTokenSeconds: number;
  /** For each of `STREAMS`, of all together. */
  readonly tokensPerSecond: Readonly<Record<number, number>>;
  readonly matmulShare: number;
}

export interface Result extends Speed, Quality {
  /** Undefined for the reference, which is as it is stored. */
  readonly format: FormatName | undefined;
  readonly activations: Activations;
  readonly weightBytes: number;
  readonly cacheBytesPerToken: number;
}

export interface Evaluation {
  /** The formats of the reference's matrices. */
  readonly stored: readonly string[];
  /** Those that were predicted. */
  readonly tokens: number;
  readonly promptTokens: number;
  /** The reference first. */
  readonly results: readonly Result[];
  readonly notes: readonly string[];
}

export const STREAMS: readonly number[] = [1, 4];
export const WINDOW_TOKENS = 512;
const PROMPT_TOKENS = 128;
const TIMED_TOKENS = 24;
const ROUNDS = 3;
/** A slow model has fewer rounds. */
const TIMING_MILLISECONDS = 20_000;
const MOST_REFERENCE_BYTES = 2 ** 33;
/** No real text has more for each token. What lies beyond is not even tokenized. */
const MOST_CHARACTERS_PER_TOKEN = 32;

function promptTokensFor({ info }: Model): number {
  return Math.max(1, Math.min(PROMPT_TOKENS, info.context - TIMED_TOKENS));
}

async function measureSpeed(model: Model): Promise<Speed> {
  const prompts = [1, 2, 3, 4].map((seed) => randomPrompt(model, promptTokensFor(model), seed));
  const tokens = Math.min(TIMED_TOKENS, model.info.context);
  const [firstTokens, shares]: number[][] = [[], []];
  const rates = STREAMS.map((): number[] => []);
  const deadline = performance.now() + TIMING_MILLISECONDS;
  // The kernels for prompts are warm from the text.
  await tokensPerSecond(model, prompts.slice(0, 1), tokens);
  do firstTokens.push(await secondsToFirstToken(model, prompts[0]));
  while (firstTokens.length < ROUNDS && performance.now() < deadline);
  do {
    for (const [index, streams] of STREAMS.entries())
      rates[index].push(await tokensPerSecond(model, prompts.slice(0, streams), tokens));
    shares.push(await matmulShare(model, prompts[0], tokens));
  } while (shares.length < ROUNDS && performance.now() < deadline);
  return {
    firstTokenSeconds: median(firstTokens),
    tokensPerSecond: Object.fromEntries(STREAMS.map((streams, index) => [streams, median(rates[index])])),
    matmulShare: median(shares),
  };
}

/** Each begins with the last token of the one before, so that all tokens but the first are predicted once. */
function windowsOf(model: Model, { text, maxTokens }: EvalOptions, notes: Set<string>): number[][] {
  const taken = text.slice(0, MOST_CHARACTERS_PER_TOKEN * (maxTokens + 1));
  const all = model.tokenize(taken);
  const tokens = all.slice(0, maxTokens + 1);
  if (tokens.length < 2) throw new Error("the text must have at least two tokens");
  if (tokens.length < all.length || taken.length < text.length)
    notes.add("Only the start of the text was used. Raise --max-tokens for more.");
  const most = Math.floor(MOST_REFERENCE_BYTES / 4 / model.info.vocabulary);
  if (tokens.length - 1 > most)
    throw new Error(`--max-tokens must be at most ${most} for this model, whose logits are kept`);
  // A model that is used to a token at the start needs it in every window.
  const opening = model
    .tokenize("")
    .slice(0, 1)
    .filter((token) => token === tokens[0]);
  const length = Math.min(WINDOW_TOKENS, model.info.context);
  return Array.from({ length: Math.ceil((tokens.length - 1) / length) }, (_, index) => [
    opening[0] ?? tokens[index * length],
    ...tokens.slice(index * length + 1, (index + 1) * length + 1),
  ]);
}

function recipeFor({ format, activations }: Variant, options: LoadOptions): LoadOptions {
  return {
    ...options,
    format,
    ...choicesFor(FORMATS[format], options),
    activations: activations ?? options.activations,
  };
}

export async function evaluate(
  engine: Engine,
  source: string,
  variants: readonly Variant[],
  options: EvalOptions,
): Promise<Evaluation> {
  const { text, maxTokens, onProgress, ...loading } = options;
  const { scale, block, ...asStored } = loading;
  const recipes: LoadOptions[] = [
    { ...asStored, activations: "auto", kvCache: "f16" },
    ...variants.map((each) => recipeFor(each, loading)),
  ];
  const notes = new Set<string>();
  const references: Prediction[] = [];
  const results: Result[] = [];
  let first: { stored: string[]; promptTokens: number; windows: number[][] } | undefined;
  for (const [index, recipe] of recipes.entries()) {
    const show = (task: string, share: number): void =>
      onProgress(`${recipe.format ?? "as stored"}: ${task}`, (index + share) / recipes.length);
    const model = await loadModel(engine, source, { ...recipe, onProgress: (share) => show("loading", share / 4) });
    try {
      const { formats, activations, weightBytes, cacheBytesPerToken } = model.info;
      first ??= {
        stored: Object.keys(formats),
        promptTokens: promptTokensFor(model),
        windows: windowsOf(model, options, notes),
      };
      const meter = new QualityMeter();
      for (const [place, window] of first.windows.entries()) {
        show("reading the text", (1 + (2 * place) / first.windows.length) / 4);
        const prediction = { logits: await model.logits(window.slice(0, -1)), targets: window.slice(1) };
        references[place] ??= prediction;
        meter.add(prediction, references[place]);
      }
      show("timing", 3 / 4);
      const speed = await measureSpeed(model);
      results.push({ format: recipe.format, activations, weightBytes, cacheBytesPerToken, ...speed, ...meter.quality });
      for (const note of model.info.notes) notes.add(note);
    } finally {
      model.dispose();
    }
  }
  const { stored, promptTokens } = first as NonNullable<typeof first>;
  const tokens = references.reduce((sum, { targets }) => sum + targets.length, 0);
  return { stored, tokens, promptTokens, results, notes: [...notes] };
}
