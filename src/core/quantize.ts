import type { Block, FormatName, ScaleRuleName } from "../formats/formats.ts";
import type { AsyncOptions } from "../runtime/background.ts";
import { Frame } from "../runtime/frame.ts";
import { ScaleRule, SEARCH_SUM_BYTES } from "../runtime/generated.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { inPieces, type Steps } from "../runtime/steps.ts";
import {
  ASYNC_OPTIONS,
  checkAsyncOptions,
  checkBoolean,
  checkLength,
  checkOptions,
  checkValues,
  outOfRange,
  type Values,
} from "./arguments.ts";
import { MatrixLayout } from "./layout.ts";
import {
  checkBlock,
  checkFormat,
  checkRounding,
  checkRule,
  ROUNDING_OPTIONS,
  type RoundingOptions,
  seedOfPart,
} from "./recipe.ts";
import { checkShape, dimensionsOf, forShape } from "./shape.ts";
import { Storage, type StoredMatrix } from "./storage.ts";
import { Transposed } from "./transposed.ts";
import { valueRows, type WalkPlan, walk, walkNow } from "./walk.ts";

export interface QuantizeOptions extends RoundingOptions {
  /** `[K]`, `[N, K]` or `[E, N, K]`. Blocks run along K. */
  readonly shape: readonly number[];
  readonly format: FormatName;
  /** How each block's scale is chosen: one of `FORMATS[format].scaleRules`, by default the first. */
  readonly scale?: ScaleRuleName | undefined;
  /** The values that share a scale. For FP8 and HiF8 the default is `"row"`. Other formats fix it. */
  readonly block?: Block | number | undefined;
  /** True to store the transpose of each matrix, so that blocks run along N. `shape` is still that of the values. */
  readonly transpose?: boolean | undefined;
}

/** Counts of values. */
export interface Losses {
  values: number;
  overflowed: number;
  flushed: number;
}

/** For values that are watched as they are rounded: what errors call them, and the counts to add to. */
interface Watch {
  readonly name: string;
  readonly losses: Losses;
}

const OPTIONS = ["shape", "format", "scale", "block", "transpose", ...ROUNDING_OPTIONS];
const INFINITY_BITS = 0x7f800000;

/** A checked call. */
interface QuantizeRequest {
  readonly values: Values;
  /** The tensor's. */
  readonly shape: readonly number[];
  readonly layout: MatrixLayout;
  readonly count: number;
  readonly rule: number;
  readonly seed: number | undefined;
  readonly isTransposed: boolean;
  readonly watch: Watch | undefined;
  readonly isAsync: boolean;
}

/** Takes a kernel over all of a matrix's values. */
type Pass = (plan: Omit<WalkPlan, "matrix" | "first" | "end">) => Steps;

function passOver(frame: Frame, matrix: StoredMatrix, request: QuantizeRequest, passes: number): Pass {
  const { pool } = matrix.storage.runtime;
  const { rows, columns, blocks, unitRowBlocks } = matrix.layout;
  const { values, rule, isAsync, count } = request;
  const span = (first: number, end: number): Omit<WalkPlan, "kernel"> => ({
    matrix: matrix.describe(frame),
    first: first * blocks,
    end: end * blocks,
    unitRowBlocks,
    argument: rule,
    share: isAsync ? (end - first) / rows / count / passes : undefined,
  });
  if (!request.isTransposed)
    return (plan) =>
      walk(pool, frame, { ...span(0, rows), rows: valueRows(values, columns, matrix.index * rows), ...plan });
  const size = rows * columns;
  const source = new Transposed(frame, values.subarray(matrix.index * size, (matrix.index + 1) * size), columns);
  return function* (plan) {
    for (let first = 0; first < rows; first += source.width) {
      const placedRows = yield* source.stage(first);
      yield* walk(pool, frame, { ...span(first, Math.min(rows, first + source.width)), placedRows, ...plan });
    }
  };
}

/** A binary32 grid's cells are filled a segment at a time. Cells of one row leave the rows independent. */
function orderedBlocksOf({ format, cellRows, blocks }: MatrixLayout): number | undefined {
  if (format.scaling !== "f32") return undefined;
  return cellRows === 1 ? blocks : Infinity;
}

/** Sets the tensor scale, and any binary32 grid. Returns false if a value is not finite. */
function* survey({ arena }: Frame, matrix: StoredMatrix, pass: Pass): Steps<boolean> {
  let largest = -1;
  const onResult = (address: number): void => {
    if (arena.words[address / 4] <= largest) return;
    largest = arena.words[address / 4];
    matrix.tensorScale = arena.floats[address / 4 + 1];
  };
  yield* pass({ kernel: "survey", orderedBlocks: orderedBlocksOf(matrix.layout), onResult });
  return largest < INFINITY_BITS;
}

/** The error for the first value that is not finite. */
function* notFinite({ values, layout, isTransposed, watch }: QuantizeRequest): Steps<RangeError> {
  const columns = isTransposed ? layout.rows : layout.columns;
  const isBf16 = values.BYTES_PER_ELEMENT === 2;
  const isSpecial = (value: number): boolean => (isBf16 ? (value & 0x7f80) === 0x7f80 : !Number.isFinite(value));
  let index = -1;
  yield* inPieces(values.length, 16, (begin, end) => {
    const found = values.subarray(begin, end).findIndex(isSpecial);
    if (found >= 0) index = begin + found;
    return found >= 0;
  });
  const name = `${watch?.name ?? "values"}[${index}] (row ${Math.floor(index / columns)}, column ${index % columns})`;
  const value = isBf16 ? new Float32Array(Uint32Array.of(values[index] << 16).buffer)[0] : values[index];
  return outOfRange(name, `finite for ${layout.format.name}`, value);
}

/** Returns what the kernel found in the codes. */
function* quantizeMatrix(frame: Frame, matrix: StoredMatrix, request: QuantizeRequest): Steps<number> {
  const { format, rows, columns, cellRows, cellsAcross } = matrix.layout;
  const surveys = !format.takesSpecials;
  const weighs = format.scaling === "f32" && request.rule === ScaleRule.search;
  const pass = passOver(frame, matrix, request, Number(surveys) + Number(weighs) + 1);
  if (surveys && !(yield* survey(frame, matrix, pass))) throw yield* notFinite(request);
  if (weighs) {
    const sums = frame.reserve((cellRows === 1 ? 1 : cellsAcross) * SEARCH_SUM_BYTES);
    yield* pass({ kernel: "weigh", orderedBlocks: orderedBlocksOf(matrix.layout), sums });
  }
  let [findings, overflowed, flushed] = [0, 0, 0];
  const onResult = (address: number): void => {
    const { words } = frame.arena;
    findings |= words[address / 4];
    overflowed += words[address / 4 + 1] & 0xffff;
    flushed += words[address / 4 + 1] >>> 16;
  };
  const losses = request.watch?.losses;
  yield* pass({
    kernel: "quantize",
    seed: seedOfPart(request.seed, matrix.index),
    countsLosses: losses !== undefined,
    onResult,
  });
  if (losses) {
    losses.values += rows * columns;
    losses.overflowed += overflowed;
    losses.flushed += flushed;
  }
  return findings;
}

function quantizeAll(runtime: Runtime, request: QuantizeRequest): Steps<Storage> {
  return Storage.create(runtime, request.layout, request.count, (matrix) =>
    Frame.with(matrix.storage.arena, (frame) => quantizeMatrix(frame, matrix, request)),
  );
}

function checkQuantize(values: unknown, options: QuantizeOptions, isAsync: boolean, watch?: Watch): QuantizeRequest {
  checkValues("values", values);
  checkOptions("options", options, isAsync ? [...OPTIONS, ...ASYNC_OPTIONS] : OPTIONS);
  const given = checkShape("shape", options.shape);
  const { transpose: isTransposed = false } = options;
  checkBoolean("transpose", isTransposed);
  if (isTransposed && given.length < 2) throw outOfRange("shape", "[N, K] or [E, N, K] to transpose", given);
  const shape = isTransposed ? checkShape("shape", [...given.slice(0, -2), ...given.slice(-2).reverse()]) : given;
  const format = checkFormat("format", options.format);
  const rule = checkRule(options.scale, format);
  const block = checkBlock("block", options.block, format);
  const seed = checkRounding(options);
  const dimensions = dimensionsOf(shape);
  const { count, rows, columns } = dimensions;
  checkLength("values", values, count * rows * columns, forShape(given));
  const layout = new MatrixLayout(format, block, dimensions);
  return { values, shape, layout, count, rule, seed, isTransposed, watch, isAsync };
}

export function quantize(
  runtime: Runtime,
  values: unknown,
  options: QuantizeOptions,
  watch?: Watch,
): [Storage, readonly number[]] {
  const request = checkQuantize(values, options, false, watch);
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
