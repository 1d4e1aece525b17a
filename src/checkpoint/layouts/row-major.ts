// What all safetensors layouts share: elements in one row-major tensor, in pair order, and scales in another.

import { type Block, ELEMENTS, FORMATS, type FormatName, type Parts, valueTable } from "../../index.ts";
import { DTYPE_BITS } from "../containers/safetensors.ts";
import { type Allocate, countOf, readStored, type Stored, viewAs } from "../containers/stored.ts";
import { Fault, quote } from "../errors.ts";
import { type Codes, extentOf, type Rows } from "./logical.ts";
import { transposeBytes, unpackSixBits } from "./packing.ts";

export interface Arrangement {
  readonly format: FormatName;
  readonly shape: readonly number[];
  readonly block?: Block | undefined;
  readonly elements: Stored;
  readonly scales?: Stored | undefined;
  /** One number, or one for each matrix. */
  readonly tensorScale?: Stored | undefined;
  readonly tensorScaleDivides?: boolean;
  /** Whether each matrix of elements and of scales has its K first. */
  readonly isTransposed?: boolean;
}

/** The rows and columns of one matrix's scales, and the rows of values under one row of them. */
export function gridOf(
  format: FormatName,
  shape: readonly number[],
  block?: Block,
): { down: number; across: number; height: number } {
  const { rows, columns } = extentOf(shape);
  const [height, width] =
    typeof block === "object" ? block : [block === "tensor" ? rows : 1, FORMATS[format].block ?? columns];
  return { down: Math.ceil(rows / height), across: Math.ceil(columns / width), height };
}

/** The shape that a tensor's scales have, if they are stored as a grid for each matrix. */
export function scaleShapeOf(format: FormatName, shape: readonly number[], block?: Block): number[] {
  const { down, across } = gridOf(format, shape, block);
  return [...shape.slice(0, -2), down, across];
}

const tables = new Map<string, Float32Array>();

/** Scales of any float type, or E8M0 codes, as multipliers. */
function multipliersOf(bytes: Uint8Array, dtype: string): Float32Array {
  if (dtype === "F32") return viewAs(Float32Array, bytes);
  const element = dtype === "BF16" ? ELEMENTS.bf16 : dtype === "F16" ? ELEMENTS.f16 : ELEMENTS.e8m0;
  const table = tables.get(element.name) ?? valueTable(element);
  tables.set(element.name, table);
  const codes = element.bits === 16 ? viewAs(Uint16Array, bytes) : bytes;
  return new Float32Array(codes).map((code) => table[code]);
}

export async function readTensorScale(stored: Stored, matrix: number): Promise<number> {
  const size = stored.byteLength / countOf(stored.shape);
  const start = size === stored.byteLength ? 0 : matrix * size;
  return multipliersOf(await readStored(stored, start, start + size), stored.dtype)[0];
}

/** Rows of a stored tensor that has `height` of them in each of `count` matrices. */
async function readRows(
  stored: Stored,
  count: number,
  height: number,
  { matrix, begin, end }: Rows,
  isTransposed: boolean,
  allocate?: Allocate,
): Promise<Uint8Array> {
  const rowBytes = stored.byteLength / count / height;
  const start = matrix * height * rowBytes;
  if (!isTransposed) return readStored(stored, start + begin * rowBytes, start + end * rowBytes, allocate);
  const whole = await readStored(stored, start, start + height * rowBytes, allocate);
  const turned = transposeBytes(whole, height, (DTYPE_BITS.get(stored.dtype) as number) / 8, allocate);
  return turned.subarray(begin * rowBytes, end * rowBytes);
}

/** The shapes must have been checked. */
export function rowMajor(arrangement: Arrangement): Codes {
  const { format, shape, block, elements, scales, tensorScale, isTransposed = false } = arrangement;
  const { count, rows, columns } = extentOf(shape);
  const { element, scaling } = FORMATS[format];
  const { down, height } = gridOf(format, shape, block);

  async function readScales(range: Rows, allocate?: Allocate): Promise<Pick<Parts, "scales" | "tensorScale">> {
    if (!scales) return {};
    const isShared = countOf(scales.shape) === 1;
    const cells = {
      matrix: isShared ? 0 : range.matrix,
      begin: Math.floor(range.begin / height),
      end: Math.ceil(range.end / height),
    };
    const bytes = await readRows(scales, isShared ? 1 : count, down, cells, isTransposed, allocate);
    if (scaling === "f32") return { scales: multipliersOf(bytes, scales.dtype) };
    if (!tensorScale) return { scales: scaling === "f16" ? viewAs(Uint16Array, bytes) : bytes };
    const scale = await readTensorScale(tensorScale, range.matrix);
    return { scales: bytes, tensorScale: Math.fround(arrangement.tensorScaleDivides ? 1 / scale : scale) };
  }

  async function readElements(range: Rows, allocate?: Allocate): Promise<Parts["elements"]> {
    const bytes = await readRows(elements, count, rows, range, isTransposed, allocate);
    if (element.bits === 6) return unpackSixBits(bytes, columns, allocate);
    return element.bits === 32 ? viewAs(Float32Array, bytes) : element.bits === 16 ? viewAs(Uint16Array, bytes) : bytes;
  }

  return {
    format,
    block,
    rowStep: isTransposed ? rows : block === "tensor" ? 1 : Math.min(height, rows) || 1,
    scales: readScales,
    async parts(range, allocate) {
      const [codes, scaleParts] = await Promise.all([readElements(range, allocate), readScales(range, allocate)]);
      return { format, shape: [range.end - range.begin, columns], block, elements: codes, ...scaleParts };
    },
  };
}

export function hasShape({ shape }: Stored, expected: readonly number[]): boolean {
  return shape.length === expected.length && shape.every((size, axis) => size === expected[axis]);
}

/** Checks that a part of a weight is there, with one of these types and, if any is given, of these shapes. */
export function expectPart(
  stored: Stored | undefined,
  name: string,
  dtypes: readonly string[],
  ...shapes: (readonly number[])[]
): Stored {
  if (!stored) throw new Fault(`is missing its scale, ${quote(name)}`);
  if (!dtypes.includes(stored.dtype))
    throw new Fault(`needs ${quote(name)} to be ${dtypes.join(" or ")}, but it is ${stored.dtype}`);
  if (shapes.length > 0 && !shapes.some((shape) => hasShape(stored, shape)))
    throw new Fault(
      `needs ${quote(name)} to have shape ${shapes.map(quote).join(" or ")}, but it has ${quote(stored.shape)}`,
    );
  return stored;
}

/** The shapes that one number for each matrix, or one for all, may have. */
export function scalarShapes(shape: readonly number[]): number[][] {
  return shape.length === 3 ? [[], [1], [shape[0]], [shape[0], 1], [shape[0], 1, 1]] : [[], [1]];
}

/** The true shape of a matrix or a stack whose last axis is packed. */
export function unpackedShape({ shape }: Stored, valuesPerEntry: number): number[] {
  if (shape.length < 2 || shape.length > 3 || shape.includes(0))
    throw new Fault(`is quantized with shape ${quote(shape)}, which is not a matrix or a stack of them`);
  return [...shape.slice(0, -1), valuesPerEntry * (shape.at(-1) as number)];
}
