// A logical tensor is what a model sees: a weight and its scales are one, under the weight's name and in its true shape.

import type { Rows } from "../../core/import-slabs.ts";
import { type Block, FORMATS, type FormatName, type Parts } from "../../index.ts";
import { type Allocate, countOf, type Stored } from "../containers/stored.ts";
import type { Json } from "../json.ts";

export type { Rows };

/** Reads a tensor that is in one of the engine's formats. */
export interface Codes {
  readonly format: FormatName;
  readonly block?: Block | undefined;
  /** A range must begin at a multiple of this. */
  readonly rowStep: number;
  /** The parts of those rows as a matrix of their own. The codes are those in the file. */
  parts(rows: Rows, allocate?: Allocate): Promise<Parts>;
  /** The same without the elements, where that is less to read. */
  scales?(rows: Rows): Promise<Pick<Parts, "scales" | "tensorScale">>;
}

export interface Logical {
  readonly name: string;
  readonly shape: readonly number[];
  /** One of the engine's formats, or else the element type or the container's type in lower case. */
  readonly format: string;
  /** Whose way of storing it this is. */
  readonly layout: string;
  /** What it is made of, the elements first. */
  readonly stored: readonly Stored[];
  readonly codes?: Codes | undefined;
  /** Whether it is just `stored[0]`, in order and with no scale. */
  readonly isBare?: boolean;
  /** Why it cannot be decoded, as the rest of a sentence. */
  readonly fault?: string;
}

/** What a layout may look at. */
export interface Surroundings {
  readonly stored: ReadonlyMap<string, Stored>;
  readonly metadata: ReadonlyMap<string, string>;
  /** config.json, or an empty object. */
  readonly config: Json;
  /** Its `quantization_config`, or an empty object. */
  readonly quantization: Json;
}

/** A layout's statement that some stored tensors are one logical tensor. */
export interface Claim {
  readonly name: string;
  /** The elements first. Any that are missing are undefined. */
  readonly stored: readonly (Stored | undefined)[];
  /** Throws a `Fault` if they do not fit together. */
  decode(): Pick<Logical, "shape"> & { readonly codes: Codes };
}

/** One tool's way of naming and packing weights in safetensors. */
export interface Layout {
  readonly name: string;
  /** Is shown each stored tensor, and claims it if it is the elements of a weight of this layout. */
  claim(elements: Stored, around: Surroundings): Claim | undefined;
}

/** Any shape as `count` matrices. */
export function extentOf(shape: readonly number[]): { count: number; rows: number; columns: number } {
  const count = shape.length === 3 ? shape[0] : 1;
  return { count, rows: countOf(shape.slice(shape.length === 3 ? 1 : 0, -1)), columns: shape.at(-1) ?? 1 };
}

/** Few enough to stay in the cache between being read and being used. */
const SLAB_VALUES = 2 ** 22;

function leastCommonMultiple(a: number, b: number): number {
  let [divisor, rest] = [a, b];
  while (rest > 0) [divisor, rest] = [rest, divisor % rest];
  return (a / divisor) * b;
}

/** Cuts a tensor into slabs of whole rows, each of which begins at a multiple of its own row step and of all `steps`. */
export function slabsOf({ shape, codes }: Logical, ...steps: number[]): Rows[] {
  const { count, rows, columns } = extentOf(shape);
  if (countOf(shape) === 0) return [];
  const step = steps.reduce(leastCommonMultiple, codes?.rowStep ?? 1);
  // The engine pads rows to 32 values.
  const slabRows = step * Math.max(1, Math.floor(SLAB_VALUES / Math.max(columns, 32) / step));
  const perMatrix = Math.ceil(rows / slabRows);
  return Array.from({ length: count * perMatrix }, (_, index) => {
    const begin = (index % perMatrix) * slabRows;
    return { matrix: Math.floor(index / perMatrix), begin, end: Math.min(rows, begin + slabRows) };
  });
}

export function isQuantized(format: string): boolean {
  return Object.hasOwn(FORMATS, format) && FORMATS[format as FormatName].scaling !== "none";
}

/** The weight of a linear layer, or a stack of them. A convolution has a short last axis, or its name. */
export function isMatrix({ name, shape }: Logical): boolean {
  const isStack = shape.length === 3 && shape[2] >= 16 && !/conv/i.test(name);
  return (shape.length === 2 || isStack) && !shape.includes(0) && !/[._]bias$/.test(name);
}
