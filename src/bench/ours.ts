import { hasIntegers } from "../core/layout.ts";
import { type Activations, type Engine, FORMATS, type FormatName, type Tensor } from "../index.ts";
import { type Packed, rotation } from "./contender.ts";

/** Against exact products with `x` as it came. */
function toleranceOf(activations: Activations): number {
  if (activations === "auto") return 2 ** -9;
  if (activations === "f32") return 2 ** -16;
  return activations === "int8" || FORMATS[activations].element.bits === 16 ? 0.01 : 0.2;
}

function operandsOf(format: FormatName, activations: Activations): Packed["operands"] {
  if (!hasIntegers(FORMATS[format]) || activations === "f32" || activations === "bf16") return "f32";
  return activations === "int8" || (activations !== "auto" && hasIntegers(FORMATS[activations])) ? "int8" : "int16";
}

type Multiply = (x: Float32Array, w: Tensor) => Float32Array;

/**
 * A tensor as a contender in each mode. The modes share their copies, which last as long as the engine. `multiply` stands
 * in for a plain `matmul`.
 */
export function packOurs(engine: Engine, tensor: Tensor): (activations: Activations, multiply?: Multiply) => Packed {
  const tensors = [tensor];
  let cached = { row: -1, values: new Float32Array(0) };
  return (activations, multiply = (x, w) => engine.matmul(x, w, { activations })) => ({
    bytes: tensor.byteLength,
    operands: operandsOf(tensor.format, activations),
    tolerance: toleranceOf(activations),
    weight(row, column) {
      if (row !== cached.row) cached = { row, values: tensor.dequantize({ rows: [row, row + 1] }) };
      return cached.values[column];
    },
    async load(_m, copies) {
      const parts = tensors.length < copies ? tensor.toParts() : undefined;
      while (parts && tensors.length < copies) tensors.push(engine.fromParts(parts));
      const next = rotation(tensors.slice(0, copies));
      return { copiesPerRun: 1, run: (x) => multiply(x, next()), dispose() {} };
    },
  });
}
