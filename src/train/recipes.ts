// Each recipe, described once: what every operand of every product is rounded to.

import { checkBoolean, checkChoice, checkOptions, outOfRange } from "../core/arguments.ts";
import { checkBlock, checkFormat, checkRounding, checkRule } from "../core/recipe.ts";
import type { QuantizeOptions } from "../index.ts";

/** As for `engine.quantize`. Blocks run along the axis that the product sums over. */
export type Operand = Pick<QuantizeOptions, "format" | "scale" | "block" | "rounding">;

/** The operands of Y = X · Wᵀ, dX = dY · W and dW = dYᵀ · X. */
export const PRODUCTS = {
  output: ["input", "weights"],
  inputGradient: ["outputGradient", "weights"],
  weightGradient: ["outputGradient", "input"],
} as const;
export type ProductName = keyof typeof PRODUCTS;

export type ForEachOperand<Value> = {
  readonly [Product in ProductName]: Readonly<Record<(typeof PRODUCTS)[Product][number], Value>>;
};

export interface Recipe extends ForEachOperand<Operand> {
  /** Whether its gradients need a `LossScaler`. */
  readonly scalesLoss: boolean;
}

function recipe(input: Operand, weights: Operand = input, outputGradient: Operand = input, scalesLoss = false): Recipe {
  for (const operand of [input, weights, outputGradient]) Object.freeze(Object.freeze(operand).block);
  return Object.freeze({
    output: Object.freeze({ input, weights }),
    inputGradient: Object.freeze({ outputGradient, weights }),
    weightGradient: Object.freeze({ outputGradient, input }),
    scalesLoss,
  });
}

function blockFp8(scale: Operand["scale"]): Recipe {
  return recipe({ format: "fp8-e4m3", scale, block: [1, 128] }, { format: "fp8-e4m3", scale, block: [128, 128] });
}

const F16: Operand = { format: "f16" };
const E4M3: Operand = { format: "fp8-e4m3", block: "tensor" };
const MXFP4: Operand = { format: "mxfp4", scale: "even" };
const NVFP4: Operand = { format: "nvfp4" };

/** `"rceil"` never clips, where MX's default rule would shrink each block's largest values. */
export const RECIPES = Object.freeze({
  f32: recipe({ format: "f32" }),
  bf16: recipe({ format: "bf16" }),
  fp16: recipe(F16, F16, F16, true),
  "fp8-hybrid": recipe(E4M3, E4M3, { format: "fp8-e5m2", block: "tensor" }),
  "fp8-block": blockFp8("absmax"),
  "fp8-block-ue8m0": blockFp8("ue8m0"),
  hif8: recipe({ format: "hif8", block: "tensor" }),
  mxfp8: recipe({ format: "mxfp8-e4m3", scale: "rceil" }),
  mxfp4: recipe(MXFP4, MXFP4, { format: "mxfp4", scale: "rceil", rounding: "stochastic" }),
  nvfp4: recipe(NVFP4, NVFP4, { format: "nvfp4", rounding: "stochastic" }),
});
export type RecipeName = keyof typeof RECIPES;

export function mapOperands<Value>(make: (product: ProductName, operand: string) => Value): ForEachOperand<Value> {
  const products = Object.entries(PRODUCTS).map(([product, operands]) => [
    product,
    Object.fromEntries(operands.map((operand) => [operand, make(product as ProductName, operand)])),
  ]);
  return Object.fromEntries(products);
}

/** Returns a copy of a recipe that is given as data. */
export function checkRecipe(given: RecipeName | Recipe): Recipe {
  if (typeof given !== "object") {
    checkChoice("recipe", given, Object.keys(RECIPES));
    return RECIPES[given];
  }
  checkOptions("recipe", given, [...Object.keys(PRODUCTS), "scalesLoss"]);
  checkBoolean("recipe.scalesLoss", given.scalesLoss);
  const operands = mapOperands((product, name): Operand => {
    checkOptions(`recipe.${product}`, given[product], PRODUCTS[product]);
    const [path, operand] = [`recipe.${product}.${name}`, (given[product] as Record<string, Operand>)[name]];
    checkOptions(path, operand, ["format", "scale", "block", "rounding"]);
    const format = checkFormat(`${path}.format`, operand.format);
    checkRule(operand.scale, format, `${path}.scale`);
    checkRounding(operand, `${path}.rounding`);
    // Other formats saturate, and the scaler would never learn of an overflow.
    if (given.scalesLoss && name === "outputGradient" && format.scaling !== "none")
      throw outOfRange(`${path}.format`, '"f16", "bf16" or "f32" for loss scaling', format.name);
    return { ...operand, block: checkBlock(`${path}.block`, operand.block, format) };
  });
  return { ...operands, scalesLoss: given.scalesLoss };
}
