export { createLinear, type Linear, type LinearOptions, type OperandStats, type ProductOptions } from "./linear.ts";
export { createLossScaler, type LossScaler, type LossScalerOptions } from "./loss-scaler.ts";
export { type Operand, RECIPES, type Recipe, type RecipeName } from "./recipes.ts";
