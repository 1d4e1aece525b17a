import { FORMAT_NAMES, FORMATS, type FormatName } from "../formats/formats.ts";
import type { Runtime } from "../runtime/runtime.ts";
import {
  arrayType,
  checkChoice,
  checkLength,
  checkOptions,
  checkValues,
  isValues,
  outOfRange,
  outputArray,
  overlaps,
  type Values,
  wrongType,
} from "./arguments.ts";
import type { Treatment } from "./method.ts";
import { runProduct } from "./product.ts";
import { MAX_DIMENSION } from "./shape.ts";
import { StoredMatrix } from "./storage.ts";
import { Tensor } from "./tensor.ts";

const MODES = ["auto", "f32", "bf16", "int8"] as const;
export type Activations = (typeof MODES)[number] | FormatName;
export const ACTIVATIONS: readonly Activations[] = [...new Set([...MODES, ...FORMAT_NAMES])];

export interface MatmulOptions<Out extends Values = Values> {
  /** What happens to an array `x`. A tensor is always used as stored. */
  readonly activations?: Activations;
  /** N values, added to each row of the result. */
  readonly bias?: Values;
  /** Where to write the M × N results. A `Uint16Array` gets BF16. */
  readonly out?: Out;
}

const OPTIONS = ["activations", "bias", "out"];

function countRows(x: Values | StoredMatrix, k: number): number {
  if (x instanceof StoredMatrix) {
    if (x.layout.columns !== k) throw outOfRange("the row length of x", `that of w, ${k}`, x.layout.columns);
    return x.layout.rows;
  }
  if (x.length % k !== 0) throw outOfRange("x.length", `a multiple of the row length of w, ${k}`, x.length);
  return x.length / k;
}

function checkBias(bias: unknown, n: number): Float32Array | undefined {
  if (bias === undefined) return undefined;
  checkValues("bias", bias);
  checkLength("bias", bias, n, () => "(one for each row of w)");
  if (arrayType(bias) === "Float32Array") return bias as Float32Array;
  return new Float32Array(new Uint32Array(bias).map((bits) => bits << 16).buffer);
}

export function matmul(runtime: Runtime, input: unknown, w: unknown, options: MatmulOptions): Values {
  checkOptions("options", options, OPTIONS);
  const { activations = "auto", bias: biasOption, out: outOption } = options;
  checkChoice("activations", activations, ACTIVATIONS);
  const weights = Tensor.matrixOf("w", w, runtime);
  if (!weights) throw wrongType("w", "a Tensor, from engine.quantize or engine.fromParts", w);
  let x = isValues(input) ? input : Tensor.matrixOf("x", input, runtime);
  if (!x) throw wrongType("x", "a Float32Array, a Uint16Array of BF16, or a Tensor", input);

  const { rows: n, columns: k } = weights.layout;
  if (k > MAX_DIMENSION)
    throw outOfRange("the row length of w", `at most ${MAX_DIMENSION} (dot takes longer vectors)`, k);
  const m = countRows(x, k);
  const bias = checkBias(biasOption, n);
  const out = outputArray(outOption, m * n, () => `for ${m} rows of ${n}`);
  if (m === 0) return out;

  let treatment: Treatment = MODES.find((mode) => mode === activations) ?? FORMATS[activations as FormatName];
  if (x instanceof StoredMatrix) treatment = x.layout.format;
  else if (outOption !== undefined && overlaps(x, out)) x = x.slice();
  runProduct({ x, m, weights, treatment, bias, out, isOutFresh: outOption === undefined });
  return out;
}
