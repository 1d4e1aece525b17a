import { checkArray, checkInteger, checkOptions, outOfRange } from "../core/arguments.ts";
import { checkEngine, Engine } from "../core/engine.ts";
import { type Losses, quantize } from "../core/quantize.ts";
import { seededUniform } from "../core/random.ts";
import { checkSeed } from "../core/recipe.ts";
import { checkShape, forShape, MAX_DIMENSION } from "../core/shape.ts";
import { Tensor } from "../core/tensor.ts";
import {
  checkRecipe,
  type ForEachOperand,
  mapOperands,
  type Operand,
  PRODUCTS,
  type ProductName,
  type Recipe,
  type RecipeName,
} from "./recipes.ts";

export interface LinearOptions {
  /** `[N, K]`: outputs and inputs. */
  readonly shape: readonly number[];
  readonly recipe: RecipeName | Recipe;
  /** For stochastic rounding. By default it is random. */
  readonly seed?: number | undefined;
}

export interface ProductOptions {
  /** Where to write. */
  readonly out?: Float32Array;
}

/** What rounding did to an operand, as shares of all its values. */
export interface OperandStats {
  /** Beyond the format's range under their scale, or not finite. */
  readonly overflowed: number;
  /** Not zero, and rounded to zero. */
  readonly flushed: number;
}

/** An array, and the matrix that it holds. */
type Matrix = readonly [values: Float32Array, rows: number, transpose: boolean];

const noLosses = (): Losses => ({ values: 0, overflowed: 0, flushed: 0 });

/**
 * The three products of a linear layer with M rows in a batch, under a recipe. Each rounds its own two operands, and sums
 * in binary32. The layer keeps nothing from one to the next. `createLinear` makes one.
 */
export class Linear {
  /** The master weights, which are the caller's array. Change them in place. */
  readonly weights: Float32Array;
  readonly shape: readonly number[];
  readonly recipe: Recipe;
  readonly #engine: Engine;
  readonly #uniform: () => number;
  #losses = mapOperands(noLosses);

  /** @internal */
  constructor(engine: Engine, weights: Float32Array, shape: readonly number[], recipe: Recipe, seed: number) {
    this.#engine = engine;
    this.weights = weights;
    this.shape = shape;
    this.recipe = recipe;
    this.#uniform = seededUniform(seed);
  }

  /** Since the layer was made, or since `resetStats`. */
  get stats(): ForEachOperand<OperandStats> {
    return mapOperands((product, operand) => {
      const { values, overflowed, flushed } = (this.#losses[product] as Record<string, Losses>)[operand];
      return { overflowed: overflowed / (values || 1), flushed: flushed / (values || 1) };
    });
  }

  resetStats(): void {
    this.#losses = mapOperands(noLosses);
  }

  /** Y[M, N] = X[M, K] · Wᵀ + bias */
  output(input: Float32Array, options: ProductOptions & { readonly bias?: Float32Array } = {}): Float32Array {
    checkOptions("options", options, ["out", "bias"]);
    const [n, k] = this.shape;
    return this.#multiply("output", [input, countRows("input", input, k), false], [this.weights, n, false], options);
  }

  /** dX[M, K] = dY[M, N] · W */
  inputGradient(outputGradient: Float32Array, options: ProductOptions = {}): Float32Array {
    checkOptions("options", options, ["out"]);
    const [n] = this.shape;
    const m = countRows("outputGradient", outputGradient, n);
    return this.#multiply("inputGradient", [outputGradient, m, false], [this.weights, n, true], options);
  }

  /** dW[N, K] = dYᵀ · X */
  weightGradient(outputGradient: Float32Array, input: Float32Array, options: ProductOptions = {}): Float32Array {
    checkOptions("options", options, ["out"]);
    const [n, k] = this.shape;
    const m = countRows("outputGradient", outputGradient, n);
    checkArray("input", input, "Float32Array", m * k, () => `for the ${m} rows of outputGradient`);
    return this.#multiply("weightGradient", [outputGradient, m, true], [input, m, true], options);
  }

  #multiply(product: ProductName, left: Matrix, right: Matrix, options: ProductOptions): Float32Array {
    const tensors: Tensor[] = [];
    try {
      for (const [index, matrix] of [left, right].entries())
        tensors.push(this.#round(product, PRODUCTS[product][index], matrix));
      return this.#engine.matmul(tensors[0], tensors[1], options);
    } finally {
      for (const tensor of tensors) tensor.dispose();
    }
  }

  #round(product: ProductName, name: string, [values, rows, transpose]: Matrix): Tensor {
    const operand = (this.recipe[product] as Record<string, Operand>)[name];
    const seed = operand.rounding === "stochastic" ? Math.floor(this.#uniform() * 2 ** 32) : undefined;
    const options = { ...operand, shape: [rows, values.length / rows], transpose, seed };
    const losses = (this.#losses[product] as Record<string, Losses>)[name];
    return new Tensor(...quantize(Engine.runtimeOf(this.#engine), values, options, { name, losses }));
  }
}

function countRows(name: string, values: unknown, columns: number): number {
  const { length } = checkArray(name, values, "Float32Array");
  if (length === 0 || length % columns !== 0)
    throw outOfRange(`${name}.length`, `a positive multiple of ${columns}`, length);
  checkInteger(`the number of rows in ${name}`, length / columns, 1, MAX_DIMENSION);
  return length / columns;
}

/**
 * A linear layer over master weights in binary32.
 * @example const layer = createLinear(engine, weights, { shape: [1024, 1024], recipe: "fp8-hybrid" });
 */
export function createLinear(engine: Engine, weights: Float32Array, options: LinearOptions): Linear {
  checkEngine(engine);
  checkOptions("options", options, ["shape", "recipe", "seed"]);
  const shape = checkShape("shape", options.shape);
  if (shape.length !== 2) throw outOfRange("shape", "[N, K]", shape);
  checkArray("weights", weights, "Float32Array", shape[0] * shape[1], forShape(shape));
  return new Linear(engine, weights, shape, checkRecipe(options.recipe), checkSeed(options.seed));
}
