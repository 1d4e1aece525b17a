// The matrices that `compare` works on.

import type { Checkpoint } from "../checkpoint/index.ts";
import { isMatrix, isQuantized } from "../checkpoint/layouts/logical.ts";
import { gaussian } from "../core/random.ts";
import { MAX_DIMENSION } from "../core/shape.ts";
import type { Engine } from "../index.ts";

export interface SourceMatrix {
  readonly name: string;
  readonly n: number;
  readonly k: number;
  read(): Promise<Float32Array>;
}

export interface MatrixSet {
  readonly name: string;
  readonly matrices: readonly SourceMatrix[];
  /** What was left out, and why. */
  readonly notes: readonly string[];
}

const SAMPLE_SIZE = 2048;
/** A matrix is cut to its first rows if it has more values than this, or more than this share of those allowed. */
const MAX_MATRIX_VALUES = 2 ** 25;
const MAX_MATRIX_SHARE = 1 / 8;

function countValues(matrices: readonly { n: number; k: number }[]): number {
  return matrices.reduce((sum, { n, k }) => sum + n * k, 0);
}

export function sampleMatrices(): MatrixSet {
  const matrices = [1, 2, 3, 4].map((seed) => ({
    name: `sample ${seed}`,
    n: SAMPLE_SIZE,
    k: SAMPLE_SIZE,
    read: async () => gaussian(SAMPLE_SIZE ** 2, seed, 0.02),
  }));
  return { name: "built-in Gaussian sample", matrices, notes: [] };
}

/** Whole matrices from all through the list, of about `maxValues` values together. */
function spread(matrices: readonly SourceMatrix[], maxValues: number): SourceMatrix[] {
  const share = maxValues / countValues(matrices);
  let credit = 0;
  return matrices.filter(({ n, k }) => {
    credit += share * n * k;
    if (credit <= 0) return false;
    credit -= n * k;
    return true;
  });
}

export function checkpointMatrices(
  engine: Engine,
  checkpoint: Checkpoint,
  source: string,
  maxValues: number,
): MatrixSet {
  const entries = [...checkpoint.logical.values()];
  const all = entries.filter(isMatrix);
  const readable = all.filter(({ codes, fault }) => codes && !fault);
  const unread = all.filter(({ codes, fault }) => !codes || fault);
  const otherTypes = [...new Set(unread.map(({ stored }) => stored[0].dtype))].join(", ");
  const faults = entries.filter(({ fault }) => fault).map(({ name, fault }) => `${JSON.stringify(name)} ${fault}`);
  if (readable.length === 0)
    throw new Error(
      `${source} has no matrices that can be read${faults[0] ? `: ${faults[0]}` : otherTypes && `, only ${otherTypes}`}`,
    );

  const matrixValues = Math.min(MAX_MATRIX_VALUES, maxValues * MAX_MATRIX_SHARE);
  let valuesInFile = 0;
  const candidates = readable.map((logical): SourceMatrix => {
    const { name, shape } = logical;
    const k = shape[shape.length - 1];
    if (k > MAX_DIMENSION)
      throw new Error(`${source}: tensor ${JSON.stringify(name)} has rows of over ${MAX_DIMENSION} values`);
    const rows = shape[0] * (shape.length === 3 ? shape[1] : 1);
    const n = Math.min(rows, Math.max(1, Math.floor(matrixValues / Math.max(k, 32))));
    valuesInFile += rows * k;
    return { name, n, k, read: () => checkpoint.read(engine, name, n < rows ? { rows: [0, n] } : {}) };
  });

  const matrices = spread(candidates, maxValues);
  const notes: string[] = [];
  if (otherTypes) notes.push(`Left out ${unread.length} of ${all.length} matrices, stored as ${otherTypes}.`);
  if (faults.length > 0) notes.push(`Tensors that cannot be read: ${faults.length}. ${faults[0]}.`);
  const others = entries.filter((entry) => entry.shape.length > 2 && !entry.shape.includes(0) && !isMatrix(entry));
  if (others.length > 0)
    notes.push(`Left out tensors of other shapes, ${others.length} in all, such as ${JSON.stringify(others[0].name)}.`);
  if (countValues(matrices) < valuesInFile)
    notes.push(`Sampled ${countValues(matrices).toLocaleString("en")} of ${valuesInFile.toLocaleString("en")} values.`);
  const formats = [...new Set(readable.map(({ format }) => format).filter(isQuantized))];
  if (formats.length > 0)
    notes.push(`The source has ${formats.join(" and ")} already. Errors are against its values as they are.`);
  return { name: source, matrices, notes };
}
