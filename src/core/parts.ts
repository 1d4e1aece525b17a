import { type Block, type Format, type FormatName, scaleBytes } from "../formats/formats.ts";
import { Frame } from "../runtime/frame.ts";
import { BLOCK, HAS_BAD_CODES } from "../runtime/generated.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Steps } from "../runtime/steps.ts";
import {
  type ArrayType,
  arrayType,
  checkArray,
  checkLength,
  checkOptions,
  describe,
  newArray,
  outOfRange,
  wrongType,
} from "./arguments.ts";
import { badCode, codeArrayType } from "./codes.ts";
import { MatrixLayout } from "./layout.ts";
import { checkBlock, checkFormat } from "./recipe.ts";
import { checkShape, dimensionsOf } from "./shape.ts";
import { Storage, type StoredMatrix } from "./storage.ts";
import { type CallerRows, walkForFindings } from "./walk.ts";

type PartsArray = Uint8Array | Uint16Array | Float32Array;

/** A tensor's codes as other tools hold them: row-major and unswizzled. */
export interface Parts {
  format: FormatName;
  shape: readonly number[];
  /** For FP8 and HiF8, `"row"` if left out. */
  block?: Block | number | undefined;
  /**
   * A code in each entry: a `Uint16Array` for 16 bits and a `Float32Array` for `f32`. 4-bit codes are two a byte, the
   * even column in the low nibble, with each row padded to a whole byte.
   */
  elements: PartsArray;
  /**
   * One for each block: E8M0 or E4M3 codes, or four bytes for HiF4 (`Uint8Array`); binary16 bits for `q8_0`
   * (`Uint16Array`); multipliers for FP8 and HiF8 (`Float32Array`).
   */
  scales?: PartsArray;
  /** NVFP4's multiplier, 1 if left out. A stack has one for each matrix. */
  tensorScale?: number | Float32Array;
}

function scaleArrayType({ scaling }: Format): ArrayType {
  return scaling === "f32" ? "Float32Array" : scaling === "f16" ? "Uint16Array" : "Uint8Array";
}

/** Entries of `elements` for some values of one row. */
function elementEntries({ element }: Format, columns: number): number {
  return element.bits === 4 ? Math.ceil(columns / 2) : columns;
}

/** Entries of `scales` for one matrix. */
function scaleEntries({ format, cells }: MatrixLayout): number {
  return format.scaling === "hif4" ? cells * scaleBytes(format) : cells;
}

/**
 * Moves rows `begin` to `end` of a matrix. The arrays begin with row `begin`, after `place` whole matrices. Returns what
 * the kernel found in the codes.
 */
export function moveCodes(
  kernel: "importParts" | "exportParts",
  matrix: StoredMatrix,
  place: number,
  elements: PartsArray,
  scales: PartsArray | undefined,
  begin = 0,
  end: number = matrix.layout.rows,
): Steps<number> {
  const { arena, runtime } = matrix.storage;
  const { format, rows, columns, blocks, cells, cellsAcross, cellRows, cellColumns, hasGrid, scalesOffset } =
    matrix.layout;
  const isWritten = kernel === "exportParts";
  const rowsOf = (array: PartsArray, perRow: number, perBlock: number): CallerRows => {
    const [rowBytes, blockBytes] = [perRow, perBlock].map((entries) => entries * array.BYTES_PER_ELEMENT);
    return { array, rowBytes, blockBytes, offset: (place * rows - begin) * rowBytes, isWritten };
  };
  if (scales && hasGrid) {
    const rowBytes = cellsAcross * scaleBytes(format);
    const [first, last] = [Math.floor(begin / cellRows), Math.ceil(end / cellRows)].map((row) => row * rowBytes);
    const theirs = new Uint8Array(scales.buffer, scales.byteOffset + place * cells * scaleBytes(format), last - first);
    const ours = arena.bytes.subarray(matrix.address + scalesOffset + first, matrix.address + scalesOffset + last);
    if (isWritten) theirs.set(ours);
    else ours.set(theirs);
  }
  return Frame.with(arena, (frame) =>
    walkForFindings(runtime.pool, frame, {
      kernel,
      matrix: matrix.describe(frame),
      first: begin * blocks,
      end: end * blocks,
      unitRowBlocks: matrix.layout.unitRowBlocks,
      rows: rowsOf(elements, elementEntries(format, columns), elementEntries(format, BLOCK)),
      otherRows: scales && !hasGrid ? rowsOf(scales, cellsAcross, BLOCK / cellColumns) : undefined,
      argument: columns,
    }),
  );
}

export function exportParts(matrices: readonly StoredMatrix[], shape: readonly number[]): Parts {
  const { layout } = matrices[0];
  const { format, block, rows, columns } = layout;
  const reason = (): string => "for the parts";
  const elements = newArray(
    codeArrayType(format.element),
    matrices.length * rows * elementEntries(format, columns),
    reason,
  );
  const parts: Parts = { format: format.name, shape: [...shape], elements };
  if (block) parts.block = typeof block === "string" ? block : [...block];
  if (format.scaling !== "none")
    parts.scales = newArray(scaleArrayType(format), matrices.length * scaleEntries(layout), reason);
  for (const [place, matrix] of matrices.entries())
    matrix.storage.runtime.pool.complete(() => moveCodes("exportParts", matrix, place, elements, parts.scales));
  if (format.scaling === "e4m3") {
    const tensorScales = Float32Array.from(matrices, (matrix) => matrix.tensorScale);
    parts.tensorScale = shape.length === 3 ? tensorScales : tensorScales[0];
  }
  return parts;
}

/** Returns the scale of each matrix. */
function checkTensorScale(
  scale: unknown,
  format: Format,
  count: number,
  reason: () => string,
): (index: number) => number {
  const name = "parts.tensorScale";
  if (scale === undefined) return () => 1;
  if (format.scaling !== "e4m3" && scale !== 1) throw outOfRange(name, `left out for ${format.name}`, scale);
  if (typeof scale === "number") {
    const isLost = Number.isFinite(scale) && scale !== 0 && !(Math.abs(Math.fround(scale) / scale - 1) < 1);
    if (isLost) throw outOfRange(name, "within binary32's range", scale);
    return () => scale;
  }
  if (arrayType(scale) !== "Float32Array") throw wrongType(name, "a number or a Float32Array", scale);
  checkLength(name, scale as Float32Array, count, reason);
  return (index) => (scale as Float32Array)[index];
}

function checkScales(
  scales: unknown,
  layout: MatrixLayout,
  count: number,
  reason: () => string,
): PartsArray | undefined {
  const { format } = layout;
  if (format.scaling !== "none")
    return checkArray("parts.scales", scales, scaleArrayType(format), count * scaleEntries(layout), reason);
  if (scales !== undefined) throw outOfRange("parts.scales", `left out for ${format.name}`, scales);
  return undefined;
}

/** Checked parts. */
interface Import {
  readonly elements: PartsArray;
  readonly scales: PartsArray | undefined;
  readonly tensorScale: (index: number) => number;
}

function* importMatrix(matrix: StoredMatrix, { elements, scales, tensorScale }: Import): Steps<number> {
  matrix.tensorScale = tensorScale(matrix.index);
  const findings = yield* moveCodes("importParts", matrix, matrix.index, elements, scales);
  if (findings & HAS_BAD_CODES) throw badCode("parts.elements", elements, matrix.layout.format.element);
  return findings;
}

export function importParts(runtime: Runtime, parts: Parts): [Storage, readonly number[]] {
  if (typeof (parts as { toParts?: unknown })?.toParts === "function")
    throw wrongType("parts", "the result of tensor.toParts()", parts);
  checkOptions("parts", parts, ["format", "shape", "block", "elements", "scales", "tensorScale"]);
  const format = checkFormat("parts.format", parts.format);
  const shape = checkShape("parts.shape", parts.shape);
  const block = checkBlock("parts.block", parts.block, format);
  const { count, ...dimensions } = dimensionsOf(shape);
  const layout = new MatrixLayout(format, block, dimensions);
  const reason = (): string =>
    `for ${format.name} of shape ${describe(shape)}${block ? ` and block ${describe(block)}` : ""}`;
  const length = count * layout.rows * elementEntries(format, layout.columns);
  const elements = checkArray("parts.elements", parts.elements, codeArrayType(format.element), length, reason);
  const scales = checkScales(parts.scales, layout, count, reason);
  const tensorScale = checkTensorScale(parts.tensorScale, format, count, reason);

  const importing: Import = { elements, scales, tensorScale };
  const begin = (): Steps<Storage> =>
    Storage.create(runtime, layout, count, (matrix) => importMatrix(matrix, importing));
  return [runtime.pool.complete(begin), shape];
}
