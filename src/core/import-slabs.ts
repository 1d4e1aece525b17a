import { FORMATS } from "../formats/formats.ts";
import { engineDisposed } from "../runtime/background.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { MatrixLayout } from "./layout.ts";
import { moveCodes, type Parts } from "./parts.ts";
import { checkBlock } from "./recipe.ts";
import { checkShape, dimensionsOf } from "./shape.ts";
import { Storage, StoredMatrix } from "./storage.ts";

/** Rows `begin` to `end` of one matrix. */
export interface Rows {
  readonly matrix: number;
  readonly begin: number;
  readonly end: number;
}

/**
 * `fromParts` for a tensor that arrives in slabs, so that it is never held twice. They must come in order and cover it,
 * each beginning with a row of scales, and their arrays must be of the right sizes.
 */
export async function importSlabs(
  runtime: Runtime,
  head: Pick<Parts, "format" | "shape" | "block">,
  slabs: AsyncIterable<[Rows, Parts]>,
): Promise<[Storage, readonly number[]]> {
  const format = FORMATS[head.format];
  const shape = checkShape("shape", head.shape);
  const dimensions = dimensionsOf(shape);
  const layout = new MatrixLayout(format, checkBlock("block", head.block, format), dimensions);
  const storage = new Storage(runtime, layout, dimensions.count);
  let findings = 0;
  try {
    for await (const [{ matrix: index, begin, end }, { elements, scales, tensorScale = 1 }] of slabs) {
      if (runtime.isDisposed) throw engineDisposed();
      const matrix = begin === 0 ? storage.begin(index) : new StoredMatrix(storage, index);
      matrix.tensorScale = tensorScale as number;
      if (begin === 0) findings = 0;
      findings |= runtime.pool.complete(() => moveCodes("importParts", matrix, 0, elements, scales, begin, end));
      if (end === layout.rows) runtime.pool.complete(() => storage.finish(matrix, findings));
    }
  } catch (error) {
    storage.free();
    throw error;
  }
  return [storage, shape];
}
