import { FORMAT_NAMES, FORMATS, type FormatName } from "../formats/formats.ts";
import type { AsyncOptions } from "../runtime/background.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { inPieces, type Steps } from "../runtime/steps.ts";
import {
  ASYNC_OPTIONS,
  arrayType,
  checkAsyncOptions,
  checkChoice,
  checkLength,
  checkOptions,
  checkValues,
  isValues,
  newArray,
  outOfRange,
  outputArray,
  overlaps,
  type Values,
  wrongType,
} from "./arguments.ts";
import { counted } from "./counted.ts";
import type { Treatment } from "./method.ts";
import { type ProductRequest, product } from "./product.ts";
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
const OPTIONS_IF_ASYNC = [...OPTIONS, ...ASYNC_OPTIONS];

export function treatmentOf(activations: Activations): Treatment {
  return MODES.find((mode) => mode === activations) ?? FORMATS[activations as FormatName];
}

function countRows(x: Values | StoredMatrix, k: number): number {
  if (x instanceof StoredMatrix) {
    if (x.layout.columns !== k) throw outOfRange("the row length of x", `that of w, ${k}`, x.layout.columns);
    return x.layout.rows;
  }
  if (x.length % k !== 0) throw outOfRange("x.length", `a multiple of the row length of w, ${k}`, x.length);
  return x.length / k;
}

function checkProduct(
  runtime: Runtime,
  input: unknown,
  w: unknown,
  options: MatmulOptions,
  isAsync: boolean,
): ProductRequest {
  checkOptions("options", options, isAsync ? OPTIONS_IF_ASYNC : OPTIONS);
  const { activations = "auto", bias, out: outOption } = options;
  checkChoice("activations", activations, ACTIVATIONS);
  const weights = Tensor.matrixOf("w", w, runtime);
  if (!weights) throw wrongType("w", "a Tensor, from engine.quantize or engine.fromParts", w);
  const x = isValues(input) ? input : Tensor.matrixOf("x", input, runtime);
  if (!x) throw wrongType("x", "a Float32Array, a Uint16Array of BF16, or a Tensor", input);

  const { rows: n, columns: k } = weights.layout;
  if (k > MAX_DIMENSION)
    throw outOfRange("the row length of w", `at most ${MAX_DIMENSION} (dot takes longer vectors)`, k);
  const m = countRows(x, k);
  if (bias !== undefined) {
    checkValues("bias", bias);
    checkLength("bias", bias, n, () => "(one for each row of w)");
  }
  const out = outputArray(outOption, m * n, () => `for ${counted(m, "row")} of ${n}`);
  const treatment = x instanceof StoredMatrix ? x.layout.format : treatmentOf(activations);
  return { x, m, weights, treatment, bias, out, isOutFresh: outOption === undefined, isAsync };
}

/** The inputs must stay whole until the end, as a product may have to begin again. */
function* productByDetour(request: ProductRequest): Steps {
  const { out } = request;
  const spare = newArray(
    arrayType(out) as "Float32Array" | "Uint16Array",
    out.length,
    () => "as out overlaps an input",
  );
  yield* product({ ...request, out: spare, isOutFresh: true });
  yield* inPieces(out.length, out.BYTES_PER_ELEMENT, (begin, end) => out.set(spare.subarray(begin, end), begin));
}

function stepsOf(request: ProductRequest): Steps {
  const { x, bias, out, isOutFresh } = request;
  const isInPlace = !isOutFresh && ((isValues(x) && overlaps(x, out)) || (bias !== undefined && overlaps(bias, out)));
  return isInPlace ? productByDetour(request) : product(request);
}

export function matmul(runtime: Runtime, x: unknown, w: unknown, options: MatmulOptions): Values {
  const request = checkProduct(runtime, x, w, options, false);
  runtime.pool.complete(() => stepsOf(request));
  return request.out;
}

export async function matmulAsync(
  runtime: Runtime,
  x: unknown,
  w: unknown,
  options: MatmulOptions & AsyncOptions,
): Promise<Values> {
  const request = checkProduct(runtime, x, w, options, true);
  const controls = checkAsyncOptions(options);
  const stored = [request.x, request.weights].filter((operand) => operand instanceof StoredMatrix);
  const releases = stored.map(({ storage }) => storage.hold());
  try {
    await runtime.background.run(() => stepsOf(request), controls);
    return request.out;
  } finally {
    for (const release of releases) release();
  }
}
