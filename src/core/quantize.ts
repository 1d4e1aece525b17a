import type { Block, FormatName, ScaleRuleName } from "../formats/formats.ts";
import type { AsyncOptions } from "../runtime/background.ts";
import { Frame } from "../runtime/frame.ts";
import { ScaleRule, SEARCH_SUM_BYTES } from "../runtime/generated.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { inPieces, type Steps } from "../runtime/steps.ts";
import {
  ASYNC_OPTIONS,
  checkAsyncOptions,
  checkLength,
  checkOptions,
  checkValues,
  outOfRange,
  type Values,
} from "./arguments.ts";
import { MatrixLayout } from "./layout.ts";
import { checkBlock, checkFormat, checkRule } from "./recipe.ts";
import { checkShape, dimensionsOf, forShape } from "./shape.ts";
import { Storage, type StoredMatrix } from "./storage.ts";
import { valueRows, type WalkPlan, walk, walkForFindings, walkNow } from "./walk.ts";

export interface QuantizeOptions {
  /** `[K]`, `[N, K]` or `[E, N, K]`. Blocks run along K. */
  readonly shape: readonly number[];
  readonly format: FormatName;
  /** How each block's scale is chosen: one of `FORMATS[format].scaleRules`, by default the first. */
  readonly scale?: ScaleRuleName | undefined;
  /** The values that share a scale. For FP8 and HiF8 the default is `"row"`. Other formats fix it. */
  readonly block?: Block | number | undefined;
}

const OPTIONS = ["shape", "format", "scale", "block"];
const INFINITY_BITS = 0x7f800000;

/** A checked call. */
interface QuantizeRequest {
  readonly values: Values;
  readonly shape: readonly number[];
  readonly layout: MatrixLayout;
  readonly count: number;
  readonly rule: number;
  readonly isAsync: boolean;
}

type Pass = Omit<WalkPlan, "kernel">;

/** Sets the tensor scale, and any binary32 grid. Returns false if a value is not finite. */
function* survey(frame: Frame, matrix: StoredMatrix, pass: Pass): Steps<boolean> {
  const { arena } = frame;
  let largest = -1;
  const onResult = (address: number): void => {
    if (arena.words[address / 4] <= largest) return;
    largest = arena.words[address / 4];
    matrix.tensorScale = arena.floats[address / 4 + 1];
  };
  const isSerial = matrix.layout.format.scaling === "f32";
  yield* walk(matrix.storage.runtime.pool, frame, { ...pass, kernel: "survey", isSerial, onResult });
  return largest < INFINITY_BITS;
}

/** The error for the first value that is not finite. */
function* notFinite({ values, layout: { columns, format } }: QuantizeRequest): Steps<RangeError> {
  const isBf16 = values.BYTES_PER_ELEMENT === 2;
  const isSpecial = (value: number): boolean => (isBf16 ? (value & 0x7f80) === 0x7f80 : !Number.isFinite(value));
  let index = -1;
  yield* inPieces(values.length, 16, (begin, end) => {
    const found = values.subarray(begin, end).findIndex(isSpecial);
    if (found >= 0) index = begin + found;
    return found >= 0;
  });
  const name = `values[${index}] (row ${Math.floor(index / columns)}, column ${index % columns})`;
  const value = isBf16 ? new Float32Array(Uint32Array.of(values[index] << 16).buffer)[0] : values[index];
  return outOfRange(name, `finite for ${format.name}`, value);
}

/** Returns what the kernel found in the codes. */
function* quantizeMatrix(frame: Frame, matrix: StoredMatrix, request: QuantizeRequest): Steps<number> {
  const { pool } = matrix.storage.runtime;
  const { format, rows, columns, blocks, unitRowBlocks, cellRows, cellsAcross } = matrix.layout;
  const surveys = !format.takesSpecials;
  const weighs = format.scaling === "f32" && request.rule === ScaleRule.search;
  const pass = (): Pass => ({
    matrix: matrix.describe(frame),
    first: 0,
    end: rows * blocks,
    unitRowBlocks,
    rows: valueRows(request.values, columns, matrix.index * rows),
    argument: request.rule,
    share: request.isAsync ? 1 / request.count / (Number(surveys) + Number(weighs) + 1) : undefined,
  });
  if (surveys && !(yield* survey(frame, matrix, pass()))) throw yield* notFinite(request);
  if (weighs) {
    const sums = frame.reserve((cellRows === 1 ? 1 : cellsAcross) * SEARCH_SUM_BYTES);
    yield* walk(pool, frame, { ...pass(), kernel: "weigh", isSerial: true, sums });
  }
  return yield* walkForFindings(pool, frame, { ...pass(), kernel: "quantize" });
}

function quantizeAll(runtime: Runtime, request: QuantizeRequest): Steps<Storage> {
  return Storage.create(runtime, request.layout, request.count, (matrix) =>
    Frame.with(matrix.storage.arena, (frame) => quantizeMatrix(frame, matrix, request)),
  );
}

function checkQuantize(values: unknown, options: QuantizeOptions, isAsync: boolean): QuantizeRequest {
  checkValues("values", values);
  checkOptions("options", options, isAsync ? [...OPTIONS, ...ASYNC_OPTIONS] : OPTIONS);
  const shape = checkShape("shape", options.shape);
  const format = checkFormat("format", options.format);
  const rule = checkRule(options.scale, format);
  const block = checkBlock("block", options.block, format);
  const dimensions = dimensionsOf(shape);
  const { count, rows, columns } = dimensions;
  checkLength("values", values, count * rows * columns, forShape(shape));
  return { values, shape, layout: new MatrixLayout(format, block, dimensions), count, rule, isAsync };
}

export function quantize(runtime: Runtime, values: unknown, options: QuantizeOptions): [Storage, readonly number[]] {
  const request = checkQuantize(values, options, false);
  return [runtime.pool.complete(() => quantizeAll(runtime, request)), request.shape];
}

export async function quantizeAsync(
  runtime: Runtime,
  values: unknown,
  options: QuantizeOptions & AsyncOptions,
): Promise<[Storage, readonly number[]]> {
  const request = checkQuantize(values, options, true);
  const begin = (): Steps<Storage> => quantizeAll(runtime, request);
  return [await runtime.background.run(begin, checkAsyncOptions(options), (unused) => unused.free()), request.shape];
}

/** Writes rows `begin` to `end` of a matrix to `out`, from its row `outRow` on. */
export function dequantizeRows(matrix: StoredMatrix, begin: number, end: number, out: Values, outRow: number): void {
  const { arena, runtime } = matrix.storage;
  const { columns, blocks, unitRowBlocks } = matrix.layout;
  walkNow(runtime.pool, arena, (frame) => ({
    kernel: "dequantize",
    matrix: matrix.describe(frame),
    first: begin * blocks,
    end: end * blocks,
    unitRowBlocks,
    rows: { ...valueRows(out, columns, outRow - begin), isWritten: true },
  }));
}
