// The matrices that `compare` works on.

import { gaussian } from "../bench/random.ts";
import { type ByteSource, listSafetensors, type SafetensorsEntry } from "../checkpoint/safetensors.ts";
import { MAX_DIMENSION } from "../core/shape.ts";
import { ELEMENTS, type Element, valueTable } from "../formats/elements.ts";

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
const HALF_TYPES = new Map<string, Element>([
  ["F16", ELEMENTS.f16],
  ["BF16", ELEMENTS.bf16],
]);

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

/** Three dimensions mean a stack of experts, unless the last is as short as a convolution's. */
function isMatrix({ shape, byteLength }: SafetensorsEntry): boolean {
  return byteLength > 0 && (shape.length === 2 || (shape.length === 3 && shape[2] >= 32));
}

function isFloat({ dtype }: SafetensorsEntry): boolean {
  return dtype === "F32" || HALF_TYPES.has(dtype);
}

function widen(codes: Uint16Array, table: Float32Array): Float32Array {
  const values = new Float32Array(codes.length);
  for (let i = 0; i < codes.length; i++) values[i] = table[codes[i]];
  return values;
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

export async function fileMatrices(source: ByteSource, maxValues: number): Promise<MatrixSet> {
  const entries = await listSafetensors(source);
  const all = entries.filter(isMatrix);
  const floats = all.filter(isFloat);
  const otherTypes = [...new Set(all.filter((entry) => !isFloat(entry)).map(({ dtype }) => dtype))].join(", ");
  if (floats.length === 0) {
    throw new Error(`${source.name} has no F32, F16 or BF16 matrices${otherTypes && `, only ${otherTypes}`}`);
  }

  const tables = new Map([...HALF_TYPES].map(([dtype, element]) => [dtype, valueTable(element)]));
  const matrixValues = Math.min(MAX_MATRIX_VALUES, maxValues * MAX_MATRIX_SHARE);
  let valuesInFile = 0;
  const candidates = floats.map(({ name, dtype, shape, offset, byteLength }): SourceMatrix => {
    const table = tables.get(dtype);
    const valueBytes = table ? 2 : 4;
    const k = shape[shape.length - 1];
    if (k > MAX_DIMENSION)
      throw new Error(`${source.name}: tensor ${JSON.stringify(name)} has rows of over ${MAX_DIMENSION} values`);
    const n = Math.min(byteLength / valueBytes / k, Math.max(1, Math.floor(matrixValues / Math.max(k, 32))));
    valuesInFile += byteLength / valueBytes;
    const read = async (): Promise<Float32Array> => {
      const { buffer } = await source.read(offset, n * k * valueBytes);
      return table ? widen(new Uint16Array(buffer), table) : new Float32Array(buffer);
    };
    return { name, n, k, read };
  });

  const matrices = spread(candidates, maxValues);
  const notes: string[] = [];
  if (otherTypes)
    notes.push(`Left out ${all.length - floats.length} of ${all.length} matrices, stored as ${otherTypes}.`);
  const others = entries.filter((entry) => entry.shape.length > 2 && entry.byteLength > 0 && !isMatrix(entry));
  if (others.length > 0)
    notes.push(`Left out tensors of other shapes, ${others.length} in all, such as ${JSON.stringify(others[0].name)}.`);
  if (countValues(matrices) < valuesInFile) notes.push(`Sampled ${countValues(matrices)} of ${valuesInFile} values.`);
  return { name: source.name, matrices, notes };
}
