// What each format costs and buys on a set of matrices.

import type { Activations, Engine, FormatName, Tensor } from "../index.ts";
import type { MatrixSet } from "./matrices.ts";
import { gaussian } from "./random.ts";
import { median, RelativeError } from "./statistics.ts";

export interface FormatResult {
  readonly format: FormatName;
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
  readonly activations: Activations;
  readonly onProgress: (text: string) => void;
}

export const TIMED_ROWS: readonly number[] = [1, 128];
const CHECKED_ROWS = 4;
const TIMING_MILLISECONDS = 400;
/** Matrices with very long sides are timed with fewer rows, so that neither x nor y has more values than this. */
const MAX_ACTIVATIONS = 2 ** 24;

class Tally {
  readonly format: FormatName;
  readonly tensors: Tensor[] = [];
  readonly weightError = new RelativeError();
  readonly productError = new RelativeError();
  quantizeMilliseconds = 0;

  constructor(format: FormatName) {
    this.format = format;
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

/** Goes through all the tensors in turn, as a model does, so that a large set is not read from cache. */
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
function warmUp(engine: Engine, format: FormatName): void {
  const values = gaussian(2 ** 18, 0);
  for (let turn = 0; turn < 100; turn++) engine.quantize(values, { shape: [512, 512], format }).dispose();
}

export async function compare(engine: Engine, set: MatrixSet, options: CompareOptions): Promise<Comparison> {
  const { activations, onProgress } = options;
  const tallies = options.formats.map((format) => new Tally(format));
  const notFinite: string[] = [];
  let valueCount = 0;
  for (const { format } of tallies) warmUp(engine, format);

  for (const [index, { name, n, k, read }] of set.matrices.entries()) {
    onProgress(`Quantizing matrix ${index + 1} of ${set.matrices.length}`);
    const weights = await read();
    const x = gaussian(CHECKED_ROWS * k, index);
    const exact = exactProduct(x, weights, n, k);
    if (!exact.every(Number.isFinite)) {
      notFinite.push(JSON.stringify(name));
      continue;
    }
    valueCount += n * k;
    for (const tally of tallies) {
      const start = performance.now();
      const w = engine.quantize(weights, { shape: [n, k], format: tally.format });
      tally.quantizeMilliseconds += performance.now() - start;
      tally.tensors.push(w);
      tally.weightError.add(w.dequantize(), weights);
      tally.productError.add(engine.matmul(x, w, { activations }), exact);
    }
  }
  if (valueCount === 0) throw new Error(`every matrix of ${set.name} holds NaN or infinity, such as ${notFinite[0]}`);

  const formats = tallies.map(({ format, tensors, weightError, productError, quantizeMilliseconds }): FormatResult => {
    onProgress(`Timing ${format}`);
    const rates = TIMED_ROWS.map((m) => [m, timeProducts(engine, tensors, m, activations)]);
    const bytes = tensors.reduce((sum, w) => sum + w.byteLength, 0);
    for (const w of tensors) w.dispose();
    return {
      format,
      bitsPerValue: (8 * bytes) / valueCount,
      weightError: weightError.value,
      productError: productError.value,
      quantizeValuesPerSecond: (1000 * valueCount) / quantizeMilliseconds,
      matmulMultiplyAddsPerSecond: Object.fromEntries(rates),
    };
  });

  const { simd, threads } = engine.info;
  const notes = [
    ...set.notes,
    ...notFinite.map((name) => `Left out ${name}, which holds NaN or infinity.`),
    ...engine.info.notes,
  ];
  const matrices = set.matrices.length - notFinite.length;
  return { source: set.name, matrices, values: valueCount, simd, threads, activations, formats, notes };
}
