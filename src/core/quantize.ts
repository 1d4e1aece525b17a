import { FORMAT_NAMES, FORMATS, type Format, type FormatName, type ScaleRuleName } from "../formats/formats.ts";
import { Frame } from "../runtime/frame.ts";
import { ScaleRule } from "../runtime/generated.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { checkChoice, checkLength, checkOptions, checkValues, outOfRange, type Values } from "./arguments.ts";
import { checkShape, dimensionsOf, forShape } from "./shape.ts";
import { Storage, type StoredMatrix } from "./storage.ts";
import { type CallerRows, valueRows, walk } from "./walk.ts";

export interface QuantizeOptions {
  /** `[K]`, `[N, K]` or `[E, N, K]`. Blocks run along K. */
  readonly shape: readonly number[];
  readonly format: FormatName;
  /** How each block's scale is chosen. The default is `"floor"` for MXFP4 and `"absmax"` for NVFP4. */
  readonly scale?: ScaleRuleName;
  /** Values that share a scale. Both formats fix it, at 32 and 16. */
  readonly block?: number;
}

export function checkFormat(name: string, format: unknown): Format {
  checkChoice(name, format, FORMAT_NAMES);
  return FORMATS[format];
}

export function checkBlock(name: string, block: unknown, format: Format): void {
  if (block !== undefined && block !== format.group)
    throw outOfRange(name, `${format.group} for ${format.name}`, block);
}

/** NaN if a value is not finite. */
function findTensorScale(runtime: Runtime, frame: Frame, matrix: StoredMatrix, rows: CallerRows): number {
  const { arena } = frame;
  let largest = -1;
  let scale = 1;
  walk(runtime.pool, frame, {
    kernel: "survey",
    matrix: matrix.describe(frame),
    first: 0,
    end: matrix.layout.rows * matrix.layout.blocks,
    rows,
    onResult(address) {
      if (arena.words[address / 4] <= largest) return;
      largest = arena.words[address / 4];
      scale = arena.floats[address / 4 + 1];
    },
  });
  return scale;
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
  const { scale = format.scaleRules[0] } = options;
  checkChoice(`scale for ${format.name}`, scale, format.scaleRules);
  checkBlock("block", options.block, format);
  const dimensions = dimensionsOf(shape);
  const { count, rows, columns, blocks } = dimensions;
  checkLength("values", values, count * rows * columns, forShape(shape));

  const storage = new Storage(runtime, format, dimensions, (matrix) =>
    Frame.with(matrix.storage.arena, (frame) => {
      const source = valueRows(values, columns, matrix.index * rows);
      if (format.hasTensorScale) matrix.tensorScale = findTensorScale(runtime, frame, matrix, source);
      if (Number.isNaN(matrix.tensorScale)) throw notFinite(values, columns, format);
      walk(runtime.pool, frame, {
        kernel: "quantize",
        matrix: matrix.describe(frame),
        first: 0,
        end: rows * blocks,
        rows: source,
        argument: ScaleRule[scale],
      });
    }),
  );
  return [storage, shape];
}

/** Writes rows `begin` to `end` of a matrix to `out`, from its row `outRow` on. */
export function dequantizeRows(matrix: StoredMatrix, begin: number, end: number, out: Values, outRow: number): void {
  const { arena, runtime } = matrix.storage;
  const { columns, blocks } = matrix.layout;
  Frame.with(arena, (frame) =>
    walk(runtime.pool, frame, {
      kernel: "dequantize",
      matrix: matrix.describe(frame),
      first: begin * blocks,
      end: end * blocks,
      rows: valueRows(out, columns, outRow - begin),
      writes: true,
    }),
  );
}
