import { BLOCK } from "../runtime/generated.ts";
import { checkInteger, describe, outOfRange, wrongType } from "./arguments.ts";

/** The most rows or columns in a matrix, and matrices in a stack. */
export const MAX_DIMENSION: number = 2 ** 24;
/** The most values in a tensor, counting each row as a whole number of blocks. */
const MAX_VALUES: number = 2 ** 32;

/** Any shape as a stack of `count` matrices. */
export interface Dimensions {
  readonly count: number;
  readonly rows: number;
  readonly columns: number;
  /** Blocks in a row. */
  readonly blocks: number;
}

export function dimensionsOf(shape: readonly number[]): Dimensions {
  const columns = shape[shape.length - 1];
  return { count: shape.at(-3) ?? 1, rows: shape.at(-2) ?? 1, columns, blocks: Math.ceil(columns / BLOCK) };
}

/** Returns a frozen copy. */
export function checkShape(name: string, shape: unknown): readonly number[] {
  const expected = "[K], [N, K] or [E, N, K]";
  if (!Array.isArray(shape)) throw wrongType(name, expected, shape);
  if (shape.length < 1 || shape.length > 3) throw outOfRange(name, expected, shape);
  const copy = Array.from(shape, (size, axis) => {
    checkInteger(`${name}[${axis}]`, size, 1, shape.length === 1 ? MAX_VALUES / 4 : MAX_DIMENSION);
    return size;
  });
  const { count, rows, blocks } = dimensionsOf(copy);
  if (count * rows * blocks * BLOCK > MAX_VALUES) {
    throw outOfRange(name, `at most ${MAX_VALUES} values, with rows padded to a multiple of ${BLOCK}`, copy);
  }
  return Object.freeze(copy);
}

export function forShape(shape: readonly number[]): () => string {
  return () => `for shape ${describe(shape)}`;
}
