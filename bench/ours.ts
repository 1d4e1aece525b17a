import type { Activations, Engine, Tensor } from "../dist/index.js";
import { type Packed, rotation } from "./contender.ts";

/** W4A4 has activations in the weights' format: rounded inside the call, or by `quantize` just before it. */
export const MODES = ["int8", "auto", "f32", "bf16", "w4a4", "w4a4 stored"] as const;
export type Mode = (typeof MODES)[number];

const TOLERANCES: Record<Mode, number> = {
  int8: 0.01,
  auto: 2 ** -9,
  f32: 2 ** -16,
  bf16: 0.005,
  w4a4: 0.2,
  "w4a4 stored": 0.2,
};

export function multiply(engine: Engine, mode: Mode, x: Float32Array, w: Tensor): Float32Array {
  const { format } = w;
  if (mode !== "w4a4 stored")
    return engine.matmul(x, w, { activations: mode === "w4a4" ? format : (mode as Activations) });
  const k = w.shape[1];
  const stored = engine.quantize(x, { shape: [x.length / k, k], format });
  const y = engine.matmul(stored, w);
  stored.dispose();
  return y;
}

/** A tensor as a contender in each mode. The modes share their copies, which last as long as the engine. */
export function packOurs(engine: Engine, tensor: Tensor): (mode: Mode) => Packed {
  const tensors = [tensor];
  let cached = { row: -1, values: new Float32Array(0) };
  return (mode) => ({
    bytes: tensor.byteLength,
    tolerance: TOLERANCES[mode],
    weight(row, column) {
      if (row !== cached.row) cached = { row, values: tensor.dequantize({ rows: [row, row + 1] }) };
      return cached.values[column];
    },
    async load(_m, copies) {
      const parts = tensors.length < copies ? tensor.toParts() : undefined;
      while (parts && tensors.length < copies) tensors.push(engine.fromParts(parts));
      const next = rotation(tensors.slice(0, copies));
      return { copiesPerRun: 1, run: (x) => multiply(engine, mode, x, next()), dispose() {} };
    },
  });
}
