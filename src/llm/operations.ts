// The products of a model and the kernels between them, on activations that stay in the engine's memory.

import type { Treatment } from "../core/method.ts";
import { recordFor, runPasses } from "../core/passes.ts";
import type { StoredMatrix } from "../core/storage.ts";
import type { Arena } from "../runtime/arena.ts";
import { BLOCK, PANEL, writeGating, writeMix, writeNorm, writeRows, writeTerm } from "../runtime/generated.ts";
import type { Job, Steps } from "../runtime/steps.ts";
import type { KernelName } from "../runtime/tiles.ts";
import type { Floats, Workspace } from "./workspace.ts";

export interface Linear {
  readonly weights: StoredMatrix;
  readonly bias: Floats | undefined;
  readonly treatment: Treatment;
}

/** Values that take several microseconds, which is worth another thread's while. */
const TILE_VALUES = 2 ** 13;
/** The `work` of one of those, which is less than that of converting one. */
const ROW_VALUE_WORK = 8;

export function tileRowsFor(columns: number): number {
  return Math.ceil(TILE_VALUES / columns);
}

/** The job of a kernel whose record has `tileRowsFor(columns)`. */
export function rowJob(arena: Arena, kernel: KernelName, record: number, rows: number, columns: number): Job {
  const tiles = Math.ceil(rows / tileRowsFor(columns));
  return { arena, kernel, record, tiles, work: rows * columns * ROW_VALUE_WORK, share: 0 };
}

/** y = x · Wᵀ + bias */
export function* multiply(space: Workspace, x: Floats, { weights, bias, treatment }: Linear, y: Floats): Steps {
  const { arena } = weights.storage;
  const frame = space.frameOf(arena);
  const operation = { m: x.rows, weights, treatment, isAsync: true };
  const record = yield* recordFor(frame, operation);
  const place = space.placeFor(y, arena);
  record.values = frame.put(writeRows, { origin: space.bring(x, arena), rowBytes: x.rowBytes, blockBytes: 4 * BLOCK });
  record.y = frame.put(writeRows, { origin: place, rowBytes: y.rowBytes, blockBytes: 4 * BLOCK });
  record.bias = space.bring(bias, arena);
  const unfitRows = yield* runPasses(() => frame, record, operation, x.rows);
  if (unfitRows > 0 || weights.layout.rows % PANEL !== 0) space.guards = undefined;
  for (let row = 0; space.guards && row < x.rows; row++) space.guards.push(record.reports + row * record.reportBytes);
  space.collect(y, arena, place);
}

/** One `x` through several layers at once. */
export function* project(space: Workspace, x: Floats, layers: readonly Linear[]): Steps<Floats[]> {
  const results = layers.map(({ weights }) => space.floats(x.rows, weights.layout.rows));
  yield* space.together(layers.map((layer, index) => multiply(space, x, layer, results[index])));
  return results;
}

export function* normalize(space: Workspace, x: Floats, weights: Floats, epsilon: number): Steps<Floats> {
  const { rows, columns } = x;
  const y = space.floats(rows, columns);
  const record = space.frame.put(writeNorm, {
    from: x.address,
    to: y.address,
    weights: space.bring(weights),
    epsilon,
    columns,
    rows,
    tileRows: tileRowsFor(columns),
  });
  yield rowJob(space.home, "normalize", record, rows, columns);
  return y;
}

/** The fields of `Mix` in assembly/llm/abi.ts. */
interface Mixture {
  readonly terms: number;
  readonly termsPerRow: number;
  readonly adds: boolean;
}

export const ADD: Mixture = { terms: 0, termsPerRow: 1, adds: true };

export function mix(space: Workspace, x: Floats, { terms, termsPerRow, adds }: Mixture, y: Floats): Job {
  const { rows, columns } = y;
  const record = space.frame.put(writeMix, {
    from: x.address,
    to: y.address,
    terms,
    termsPerRow,
    adds: Number(adds),
    columns,
    rows,
    tileRows: tileRowsFor(columns),
  });
  return rowJob(space.home, "mix", record, rows, columns);
}

/** Copies the listed rows of `x` to `y`. */
export function gather(space: Workspace, x: Floats, rows: readonly number[], y: Floats): Job {
  const terms = space.frame.reserve(rows.length * writeTerm.bytes);
  for (const [index, row] of rows.entries())
    writeTerm(space.home, (terms + index * writeTerm.bytes) / 4, { row, weight: 1 });
  return mix(space, x, { terms, termsPerRow: 1, adds: false }, y);
}

/** Without `ups`, they alternate with the gates. */
export function gate(space: Workspace, gates: Floats, ups: Floats | undefined, limit: number, y: Floats): Job {
  const { rows, columns } = y;
  const record = space.frame.put(writeGating, {
    gates: gates.address,
    ups: ups?.address ?? 0,
    rowBytes: gates.rowBytes,
    to: y.address,
    limit,
    columns,
    rows,
    tileRows: tileRowsFor(columns),
  });
  return rowJob(space.home, "gate", record, rows, columns);
}
