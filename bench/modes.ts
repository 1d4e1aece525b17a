import type { Activations, Engine, FormatName, Tensor } from "../dist/index.js";

/** W4A4 has activations in the weights' format: rounded inside the call, or by `quantize` just before it. */
export const MODES = ["int8", "auto", "f32", "bf16", "w4a4", "w4a4 stored"] as const;
export type Mode = (typeof MODES)[number];

export function activationsOf(mode: Mode, format: FormatName): Activations {
  return mode === "w4a4" || mode === "w4a4 stored" ? format : mode;
}

export function multiply(engine: Engine, mode: Mode, x: Float32Array, w: Tensor): Float32Array {
  const { format } = w;
  if (mode !== "w4a4 stored") return engine.matmul(x, w, { activations: activationsOf(mode, format) });
  const k = w.shape[1];
  const stored = engine.quantize(x, { shape: [x.length / k, k], format });
  const y = engine.matmul(stored, w);
  stored.dispose();
  return y;
}
