import { Arithmetic } from "./generated.ts";

/** Which integer instructions are fastest here. Any choice that the build has gives right answers. */
export interface Tuning {
  /** The `Arithmetic` for 8-bit activations. */
  readonly int8: number;
  /** Whether many rows of 16-bit activations go faster as shorts than as two planes of bytes. */
  readonly prefersShorts: boolean;
}

export const TUNINGS = {
  plain: { int8: Arithmetic.Shorts, prefersShorts: true },
  /** x86, where the engine builds the four-way byte dot product from the two-way one. */
  bytePairs: { int8: Arithmetic.BytePairs, prefersShorts: true },
  /** x86 with VNNI. */
  bytes: { int8: Arithmetic.Bytes, prefersShorts: true },
  /** Arm, where a dot product of shorts takes three instructions. */
  onlyBytes: { int8: Arithmetic.Bytes, prefersShorts: false },
} satisfies Record<string, Tuning>;

/** For the relaxed build. How an engine treats operands that are out of range shows which instructions it uses. */
export function tuningFor(module: WebAssembly.Module, memory: WebAssembly.Memory): Tuning {
  const { exports } = new WebAssembly.Instance(module, { env: { memory } });
  const dot = (exports.outOfRangeDot as () => number)();
  if (dot === 2 * -32768) return TUNINGS.bytePairs;
  return dot === 4 * -128 * 255 ? TUNINGS.bytes : TUNINGS.onlyBytes;
}
