import type { Element } from "../formats/elements.ts";
import { Arithmetic } from "./generated.ts";

/** Which kernels are fastest here. Any choice that the build has gives right answers. */
export interface Tuning {
  /** The `Arithmetic` for 8-bit activations. */
  readonly int8: number;
  /** With more rows of 16-bit activations than this, shorts are faster than two planes of bytes. */
  readonly mostPlaneRows: number;
  /** With more rows of shorts than this, it is faster to expand the weights apart than while multiplying. */
  readonly mostDirectShortRows: number;
  /** The same for floats, where each row decodes the weights anew. It is given for the elements that decode quickest. */
  readonly mostDirectFloatRows: Readonly<Partial<Record<Element["name"], number>>>;
}

const FLOAT_ROWS = { f32: 16, bf16: 7, f16: 3 };

export const TUNINGS = {
  plain: {
    int8: Arithmetic.Shorts,
    mostPlaneRows: 0,
    mostDirectShortRows: 3,
    mostDirectFloatRows: { ...FLOAT_ROWS, f16: 2 },
  },
  /** x86, where the engine builds the four-way byte dot product from the two-way one. Measured on Zen 3. */
  bytePairs: { int8: Arithmetic.BytePairs, mostPlaneRows: 2, mostDirectShortRows: 32, mostDirectFloatRows: FLOAT_ROWS },
  /** x86 with VNNI. Measured on Zen 5. */
  bytes: {
    int8: Arithmetic.Bytes,
    mostPlaneRows: 32,
    mostDirectShortRows: 32,
    mostDirectFloatRows: { f32: 16, bf16: 11, f16: 7, e4m3: 3, e5m2: 3 },
  },
  /** Arm, where a dot product of shorts takes three instructions. It alone never uses the two-way byte dot product. */
  onlyBytes: {
    int8: Arithmetic.Bytes,
    mostPlaneRows: Infinity,
    mostDirectShortRows: 32,
    mostDirectFloatRows: FLOAT_ROWS,
  },
} satisfies Record<string, Tuning>;

/** For the relaxed build. How an engine treats operands that are out of range shows which instructions it uses. */
export function tuningFor(module: WebAssembly.Module, memory: WebAssembly.Memory): Tuning {
  const { exports } = new WebAssembly.Instance(module, { env: { memory } });
  const dot = (exports.outOfRangeDot as () => number)();
  if (dot === 2 * -32768) return TUNINGS.bytePairs;
  return dot === 4 * -128 * 255 ? TUNINGS.bytes : TUNINGS.onlyBytes;
}

/** Enough that a slow CPU takes over a millisecond, which even a coarse clock shows. A quick one takes a twentieth. */
const TIMED_PRODUCTS = 40_000;

/**
 * Many Intel CPUs take over a hundred cycles to multiply a subnormal, and only timing shows it. The answer decides how
 * FP8, FP6 and F16 are decoded, and changes no result.
 */
export function multipliesSubnormalsQuickly(module: WebAssembly.Module, memory: WebAssembly.Memory): boolean {
  const { exports } = new WebAssembly.Instance(module, { env: { memory } });
  const time = (value: number): number => {
    const start = performance.now();
    (exports.multiplyOften as (value: number, times: number) => number)(value, TIMED_PRODUCTS);
    return performance.now() - start;
  };
  // An interruption can only make a run slower.
  return [1, 2, 3].some(() => time(2 ** -140) <= 2 * Math.min(time(1), time(1)) + 0.1);
}
