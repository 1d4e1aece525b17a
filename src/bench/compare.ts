// What each format costs and buys on a set of matrices.

import { gaussian } from "../core/random.ts";
import { choicesFor } from "../core/recipe.ts";
import { RelativeError } from "../formats/relative-error.ts";
import {
  type Activations,
  type Block,
  type Engine,
  FORMATS,
  type FormatName,
  type ScaleRuleName,
  type Tensor,
} from "../index.ts";
import type { MatrixSet } from "./matrices.ts";
import type { OnProgress } from "./plan.ts";
import { median } from "./statistics.ts";

export interface FormatResult {
  readonly format: FormatName;
  /** The rule and the block, for a format that has a choice of them. */
  readonly scale?: ScaleRuleName;
  readonly block?: Block;
  /** Memory really held, padding and scales included. */
  readonly bitsPerValue: number;
  /** ‖dequantized − weights‖ / ‖weights‖ */
  readonly weightError: number;
  /** The same for products with Gaussian activations, against the binary64 product with the original weights. */
  readonly productError: number;
  readonly quantizeValuesPerSecond: number;
  /** By the number of activation rows. */
  readonly matmulMultiplyAddsPerSecond: Record<number, number>;
}

export interface Comparison {
  readonly source: string;
  readonly matrices: number;
  readonly values: number;
  readonly simd: string;
  readonly threads: number;
  readonly activations: Activations;
  readonly formats: readonly FormatResult[];
  readonly notes: readonly string[];
}

export interface CompareOptions {
  readonly formats: readonly FormatName[];
  /** These two apply to the formats that have them. The rest keep their defaults. */
  readonly scale?: ScaleRuleName;
  readonly block?: Block;
  readonly activations: Activations;
  readonly onProgress: OnProgress;
}

export const TIMED_ROWS: readonly number[] = [1, 128];
const CHECKED_ROWS = 4;
/** Of the progress. The rest is timing. */
const QUANTIZING_SHARE = 0.5;
const TIMING_MILLISECONDS = 200;
/** Each format keeps its first tensors for timing, up to about this size, which is beyond most caches. */
const TIMED_BYTES = 2 ** 26;
/** Matrices with very long sides are timed with fewer rows, so that neither x nor y has more values than this. */
const MAX_ACTIVATIONS = 2 ** 24;

type Recipe = Pick<FormatResult, "format" | "scale" | "block">;

function recipeFor(format: FormatName, { scale, block = "row" }: CompareOptions): Recipe {
  const chosen = choicesFor(FORMATS[format], { scale, block });
  return { format, scale: chosen.scale ?? FORMATS[format].scaleRules[0], block: chosen.block };
}

class Tally {
  readonly recipe: Recipe;
  readonly timed: Tensor[] = [];
  bytes = 0;
  readonly weightError = new RelativeError();
  readonly productError = new RelativeError();
  quantizeMilliseconds = 0;

  constructor(recipe: Recipe) {
    this.recipe = recipe;
  }
}

function exactProduct(x: Float32Array, weights: Float32Array, n: number, k: number): Float64Array {
  const y = new Float64Array((x.length / k) * n);
  for (let column = 0; column < n; column++) {
    for (let row = 0; row < x.length / k; row++) {
      let sum = 0;
      for (let i = 0; i < k; i++) sum += x[row * k + i] * weights[column * k + i];
      y[row * n + column] = sum;
    }
  }
  return y;
}

/** Goes through the tensors in turn, as a model does, so that a large set is not read from cache. */
function timeProducts(engine: Engine, tensors: readonly Tensor[], m: number, activations: Activations): number {
  const rowsFor = ({ shape }: Tensor): number => Math.min(m, Math.floor(MAX_ACTIVATIONS / Math.max(...shape)));
  const x = gaussian(
    tensors.reduce((most, w) => Math.max(most, rowsFor(w) * w.shape[1]), 0),
    m,
  );
  const work = tensors.reduce((sum, w) => sum + rowsFor(w) * w.shape[0] * w.shape[1], 0);
  const times: number[] = [];
  const began = performance.now();
  while (times.length < 2 || performance.now() - began < TIMING_MILLISECONDS) {
    const start = performance.now();
    for (const w of tensors) engine.matmul(x.subarray(0, rowsFor(w) * w.shape[1]), w, { activations });
    times.push(performance.now() - start);
  }
  return (1000 * work) / median(times.slice(1));
}

/** Gives the optimizing compiler its turn, so that the first format timed does not pay for it. */
function warmUp(engine: Engine, recipe: Recipe): void {
  const values = gaussian(2 ** 18, 0);
  for (let turn = 0; turn < 30; turn++) engine.quantize(values, { shape: [512, 512], ...recipe }).dispose();
}

export async function compare(engine: Engine, set: MatrixSet, options: CompareOptions): Promise<Comparison> {
  const { activations, onProgress } = options;
  const tallies = options.formats.map((format) => new Tally(recipeFor(format, options)));
  const notFinite: string[] = [];
  let valueCount = 0;
  for (const { recipe } of tallies) warmUp(engine, recipe);

  for (const [index, { name, n, k, read }] of set.matrices.entries()) {
    onProgress("Quantizing", (QUANTIZING_SHARE * index) / set.matrices.length);
    const weights = await read();
    const x = gaussian(CHECKED_ROWS * k, index);
    const exact = exactProduct(x, weights, n, k);
    if (!exact.every(Number.isFinite)) {
      notFinite.push(JSON.stringify(name));
      continue;
    }
    valueCount += n * k;
    const out = new Float32Array(n * k);
    for (const tally of tallies) {
      const start = performance.now();
      const w = engine.quantize(weights, { shape: [n, k], ...tally.recipe });
      tally.quantizeMilliseconds += performance.now() - start;
      tally.weightError.add(w.dequantize({ out }), weights);
      tally.productError.add(engine.matmul(x, w, { activations }), exact);
      if (tally.bytes < TIMED_BYTES) tally.timed.push(w);
      else w.dispose();
      tally.bytes += w.byteLength;
    }
  }
  if (valueCount === 0) throw new Error(`every matrix of ${set.name} holds NaN or infinity, such as ${notFinite[0]}`);

  const formats = tallies.map(
    ({ recipe, timed, bytes, weightError, productError, quantizeMilliseconds }, index): FormatResult => {
      onProgress(`Timing ${recipe.format}`, QUANTIZING_SHARE + ((1 - QUANTIZING_SHARE) * index) / tallies.length);
      const rates = TIMED_ROWS.map((m) => [m, timeProducts(engine, timed, m, activations)]);
      for (const w of timed) w.dispose();
      return {
        ...recipe,
        bitsPerValue: (8 * bytes) / valueCount,
        weightError: weightError.value,
        productError: productError.value,
        quantizeValuesPerSecond: (1000 * valueCount) / quantizeMilliseconds,
        matmulMultiplyAddsPerSecond: Object.fromEntries(rates),
      };
    },
  );

  const { simd, threads } = engine.info;
  const notes = [
    ...set.notes,
    ...notFinite.map((name) => `Left out ${name}, which holds NaN or infinity.`),
    ...formats
      .filter(({ weightError }) => !Number.isFinite(weightError))
      .map(({ format }) => `Some values overflow ${format}.`),
    ...engine.info.notes,
  ];
  const matrices = set.matrices.length - notFinite.length;
  return { source: set.name, matrices, values: valueCount, simd, threads, activations, formats, notes };
}
