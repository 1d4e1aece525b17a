import type { Block, Format, FormatName, ScaleRuleName } from "../formats/formats.ts";
import { Frame } from "../runtime/frame.ts";
import { ScaleRule, SEARCH_SUM_BYTES } from "../runtime/generated.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { checkLength, checkOptions, checkValues, outOfRange, type Values } from "./arguments.ts";
import { MatrixLayout } from "./layout.ts";
import { checkBlock, checkFormat, checkRule } from "./recipe.ts";
import { checkShape, dimensionsOf, forShape } from "./shape.ts";
import { Storage, type StoredMatrix } from "./storage.ts";
import { type CallerRows, valueRows, type WalkPlan, walk, walkForFindings } from "./walk.ts";

export interface QuantizeOptions {
  /** `[K]`, `[N, K]` or `[E, N, K]`. Blocks run along K. */
  readonly shape: readonly number[];
  readonly format: FormatName;
  /** How each block's scale is chosen: one of `FORMATS[format].scaleRules`, by default the first. */
  readonly scale?: ScaleRuleName | undefined;
  /** The values that share a scale. For FP8 and HiF8 the default is `"row"`. Other formats fix it. */
  readonly block?: Block | number | undefined;
}

const INFINITY_BITS = 0x7f800000;

/** Sets the tensor scale, and any binary32 grid. Returns false if a value is not finite. */
function survey(frame: Frame, matrix: StoredMatrix, plan: Omit<WalkPlan, "kernel">): boolean {
  const { arena } = frame;
  const { pool } = matrix.storage.runtime;
  const { format, cellRows, cellsAcross } = matrix.layout;
  const isSerial = format.scaling === "f32";
  let largest = -1;
  const onResult = (address: number): void => {
    if (arena.words[address / 4] <= largest) return;
    largest = arena.words[address / 4];
    matrix.tensorScale = arena.floats[address / 4 + 1];
  };
  walk(pool, frame, { ...plan, kernel: "survey", isSerial, onResult });
  if (largest >= INFINITY_BITS) return false;
  if (isSerial && plan.argument === ScaleRule.search) {
    const sums = frame.reserve((cellRows === 1 ? 1 : cellsAcross) * SEARCH_SUM_BYTES);
    walk(pool, frame, { ...plan, kernel: "weigh", isSerial, sums });
  }
  return true;
}

/** Returns what the kernel found in the codes, or undefined if the format cannot hold the values. */
function quantizeMatrix(frame: Frame, matrix: StoredMatrix, rows: CallerRows, rule: number): number | undefined {
  const { layout } = matrix;
  const plan = {
    first: 0,
    end: layout.rows * layout.blocks,
    unitRowBlocks: layout.unitRowBlocks,
    rows,
    argument: rule,
  };
  if (!layout.format.takesSpecials && !survey(frame, matrix, { ...plan, matrix: matrix.describe(frame) }))
    return undefined;
  return walkForFindings(matrix.storage.runtime.pool, frame, {
    ...plan,
    kernel: "quantize",
    matrix: matrix.describe(frame),
  });
}

function notFinite(values: Values, columns: number, format: Format): RangeError {
  const toNumber = (value: number): number =>
    values.BYTES_PER_ELEMENT === 4 ? value : new Float32Array(Uint32Array.of(value << 16).buffer)[0];
  const isSpecial = (value: number): boolean =>
    values.BYTES_PER_ELEMENT === 4 ? !Number.isFinite(value) : (value & 0x7f80) === 0x7f80;
  const index = values.findIndex(isSpecial);
  const name = `values[${index}] (row ${Math.floor(index / columns)}, column ${index % columns})`;
  return outOfRange(name, `finite for ${format.name}`, toNumber(values[index]));
}

export function quantize(runtime: Runtime, values: unknown, options: QuantizeOptions): [Storage, readonly number[]] {
  checkValues("values", values);
  checkOptions("options", options, ["shape", "format", "scale", "block"]);
  const shape = checkShape("shape", options.shape);
  const format = checkFormat("format", options.format);
  const rule = checkRule(options.scale, format);
  const block = checkBlock("block", options.block, format);
  const dimensions = dimensionsOf(shape);
  const { count, rows, columns } = dimensions;
  checkLength("values", values, count * rows * columns, forShape(shape));

  const storage = new Storage(runtime, new MatrixLayout(format, block, dimensions), count, (matrix) => {
    const source = valueRows(values, columns, matrix.index * rows);
    const findings = Frame.with(matrix.storage.arena, (frame) => quantizeMatrix(frame, matrix, source, rule));
    if (findings === undefined) throw notFinite(values, columns, format);
    return findings;
  });
  return [storage, shape];
}

/** Writes rows `begin` to `end` of a matrix to `out`, from its row `outRow` on. */
export function dequantizeRows(matrix: StoredMatrix, begin: number, end: number, out: Values, outRow: number): void {
  const { arena, runtime } = matrix.storage;
  const { columns, blocks, unitRowBlocks } = matrix.layout;
  Frame.with(arena, (frame) =>
    walk(runtime.pool, frame, {
      kernel: "dequantize",
      matrix: matrix.describe(frame),
      first: begin * blocks,
      end: end * blocks,
      unitRowBlocks,
      rows: { ...valueRows(out, columns, outRow - begin), isWritten: true },
    }),
  );
}
