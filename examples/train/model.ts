// A byte-level language model: the embeddings of the last few bytes, through an MLP, to the logits of the next.

import type { Engine } from "narrowfloat";
import { createLinear, type Linear, type RecipeName } from "narrowfloat/train";
import { gaussian } from "../../src/core/random.ts";

export const CONTEXT = 8;
const BYTES = 256;
const EMBEDDING = 16;
const WIDTHS = [CONTEXT * EMBEDDING, 256, 256, BYTES];

export interface Parameter {
  readonly values: Float32Array;
  readonly gradient: Float32Array;
}

interface Layer {
  readonly linear: Linear;
  readonly weights: Parameter;
  readonly bias: Parameter;
}

const parameterOf = (values: Float32Array): Parameter => ({ values, gradient: new Float32Array(values.length) });

/** Turns logits into the gradient of `scale` times the mean loss, and returns that mean, in nats. */
function crossEntropy(logits: Float32Array, targets: readonly number[], scale: number): number {
  let loss = 0;
  for (const [row, target] of targets.entries()) {
    const [start, end] = [row * BYTES, (row + 1) * BYTES];
    let [largest, total] = [-Infinity, 0];
    for (let at = start; at < end; at++) largest = Math.max(largest, logits[at]);
    loss += largest - logits[start + target];
    for (let at = start; at < end; at++) {
      logits[at] = Math.exp(logits[at] - largest);
      total += logits[at];
    }
    loss += Math.log(total);
    logits[start + target] -= total;
    const factor = scale / targets.length / total;
    for (let at = start; at < end; at++) logits[at] *= factor;
  }
  return loss / targets.length;
}

function sumRows(matrix: Float32Array, sums: Float32Array): void {
  sums.fill(0);
  for (let start = 0; start < matrix.length; start += sums.length)
    for (let column = 0; column < sums.length; column++) sums[column] += matrix[start + column];
}

export class ByteModel {
  readonly layers: readonly Layer[];
  readonly #embedding: Parameter;

  /** The output layer has a recipe of its own, as it is usually kept in high precision. */
  constructor(engine: Engine, recipe: RecipeName, outputRecipe: RecipeName, seed: number) {
    this.#embedding = parameterOf(gaussian(BYTES * EMBEDDING, 4 * seed));
    this.layers = WIDTHS.slice(1).map((n, index) => {
      const [k, ownSeed, isLast] = [WIDTHS[index], 4 * seed + index + 1, index === WIDTHS.length - 2];
      const weights = parameterOf(gaussian(n * k, ownSeed, Math.sqrt((isLast ? 0.5 : 2) / k)));
      const linear = createLinear(engine, weights.values, {
        shape: [n, k],
        recipe: isLast ? outputRecipe : recipe,
        seed: ownSeed,
      });
      return { linear, weights, bias: parameterOf(new Float32Array(n)) };
    });
  }

  get parameters(): Parameter[] {
    return [this.#embedding, ...this.layers.flatMap(({ weights, bias }) => [weights, bias])];
  }

  /** The mean loss on the bytes at these positions. With a `scale`, it fills in the gradients of so many times that. */
  loss(text: Uint8Array, positions: readonly number[], scale?: number): number {
    const contexts = positions.flatMap((position) => [...text.subarray(position - CONTEXT, position)]);
    let x: Float32Array = new Float32Array(contexts.length * EMBEDDING);
    for (const [index, byte] of contexts.entries())
      x.set(this.#embedding.values.subarray(byte * EMBEDDING, (byte + 1) * EMBEDDING), index * EMBEDDING);
    const inputs: Float32Array[] = [];
    for (const { linear, bias } of this.layers) {
      if (inputs.push(x) > 1) for (let at = 0; at < x.length; at++) x[at] = Math.max(0, x[at]);
      x = linear.output(x, { bias: bias.values });
    }
    const loss = crossEntropy(
      x,
      positions.map((position) => text[position]),
      scale ?? 1,
    );
    if (scale !== undefined) this.#backward(x, inputs, contexts);
    return loss;
  }

  #backward(logitGradient: Float32Array, inputs: readonly Float32Array[], contexts: readonly number[]): void {
    let gradient = logitGradient;
    for (const [index, { linear, weights, bias }] of [...this.layers.entries()].reverse()) {
      const input = inputs[index];
      sumRows(gradient, bias.gradient);
      linear.weightGradient(gradient, input, { out: weights.gradient });
      gradient = linear.inputGradient(gradient);
      if (index > 0) for (let at = 0; at < input.length; at++) gradient[at] *= Number(input[at] > 0);
    }
    const sums = this.#embedding.gradient.fill(0);
    for (const [index, byte] of contexts.entries())
      for (let column = 0; column < EMBEDDING; column++)
        sums[byte * EMBEDDING + column] += gradient[index * EMBEDDING + column];
  }
}
