import { elementBytes, type Format, type FormatName, scaleBytes } from "../formats/formats.ts";
import { Frame } from "../runtime/frame.ts";
import { BLOCK } from "../runtime/generated.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { arrayType, checkLength, checkOptions, describe, outOfRange, wrongType } from "./arguments.ts";
import { checkBlock, checkFormat } from "./quantize.ts";
import { checkShape, dimensionsOf } from "./shape.ts";
import { Storage, type StoredMatrix } from "./storage.ts";
import { type CallerRows, walk } from "./walk.ts";

/** A tensor's codes as other tools hold them: row-major and unswizzled. */
export interface Parts {
  format: FormatName;
  shape: readonly number[];
  block?: number;
  /** Two codes a byte, the even column in the low nibble. Each row is padded to a whole byte. */
  elements: Uint8Array;
  /** One code a block, E8M0 for MXFP4 and E4M3 for NVFP4. */
  scales?: Uint8Array;
  /** NVFP4's multiplier, 1 if left out. A stack has one for each matrix. */
  tensorScale?: number | Float32Array;
}

function moveCodes(
  kernel: "importParts" | "exportParts",
  matrix: StoredMatrix,
  place: number,
  codes: Uint8Array[],
): void {
  const { arena, runtime } = matrix.storage;
  const { format, rows, columns, blocks } = matrix.layout;
  const [elements, scales] = [elementBytes, scaleBytes].map((bytes, index): CallerRows => {
    const rowBytes = bytes(format, columns);
    return { array: codes[index], rowBytes, blockBytes: bytes(format, BLOCK), offset: place * rows * rowBytes };
  });
  Frame.with(arena, (frame) =>
    walk(runtime.pool, frame, {
      kernel,
      matrix: matrix.describe(frame),
      first: 0,
      end: rows * blocks,
      rows: elements,
      otherRows: scales,
      argument: columns % 2 === 0 ? 0xff : 0x0f,
      writes: kernel === "exportParts",
    }),
  );
}

export function exportParts(matrices: readonly StoredMatrix[], shape: readonly number[]): Parts {
  const { format, rows, columns } = matrices[0].layout;
  const elements = new Uint8Array(matrices.length * rows * elementBytes(format, columns));
  const scales = new Uint8Array(matrices.length * rows * scaleBytes(format, columns));
  for (const [place, matrix] of matrices.entries()) moveCodes("exportParts", matrix, place, [elements, scales]);
  const parts: Parts = { format: format.name, shape: [...shape], elements, scales };
  if (format.hasTensorScale) {
    const tensorScales = Float32Array.from(matrices, (matrix) => matrix.tensorScale);
    parts.tensorScale = shape.length === 3 ? tensorScales : tensorScales[0];
  }
  return parts;
}

function checkCodes(name: string, codes: unknown, length: number, reason: () => string): Uint8Array {
  if (arrayType(codes) !== "Uint8Array") throw wrongType(name, "a Uint8Array", codes);
  checkLength(name, codes as Uint8Array, length, reason);
  return codes as Uint8Array;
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
  if (!format.hasTensorScale && scale !== 1) throw outOfRange(name, `left out for ${format.name}`, scale);
  if (typeof scale === "number") {
    const isLost = Number.isFinite(scale) && scale !== 0 && !(Math.abs(Math.fround(scale) / scale - 1) < 1);
    if (isLost) throw outOfRange(name, "within binary32's range", scale);
    return () => scale;
  }
  if (arrayType(scale) !== "Float32Array") throw wrongType(name, "a number or a Float32Array", scale);
  checkLength(name, scale as Float32Array, count, reason);
  return (index) => (scale as Float32Array)[index];
}

export function importParts(runtime: Runtime, parts: Parts): [Storage, readonly number[]] {
  checkOptions("parts", parts, ["format", "shape", "block", "elements", "scales", "tensorScale"]);
  const format = checkFormat("parts.format", parts.format);
  const shape = checkShape("parts.shape", parts.shape);
  checkBlock("parts.block", parts.block, format);
  const dimensions = dimensionsOf(shape);
  const { count, rows, columns } = dimensions;
  const reason = (): string => `for ${format.name} of shape ${describe(shape)}`;
  const elements = checkCodes("parts.elements", parts.elements, count * rows * elementBytes(format, columns), reason);
  const scales = checkCodes("parts.scales", parts.scales, count * rows * scaleBytes(format, columns), reason);
  const tensorScale = checkTensorScale(parts.tensorScale, format, count, reason);

  const storage = new Storage(runtime, format, dimensions, (matrix) => {
    matrix.tensorScale = tensorScale(matrix.index);
    moveCodes("importParts", matrix, matrix.index, [elements, scales]);
  });
  return [storage, shape];
}
