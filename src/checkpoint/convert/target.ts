// What a conversion needs from the layout and container that it writes.

import type { Block, FormatName, Parts } from "../../index.ts";
import type { Declared } from "../containers/stored.ts";
import { stringify } from "../json.ts";
import type { Logical, Rows } from "../layouts/logical.ts";

export interface Recipe {
  readonly format: FormatName;
  readonly block?: Block | undefined;
}

/** What becomes of one tensor. */
export interface Task {
  readonly source: Logical;
  /** Undefined for a type that is not a format, whose bytes are copied. */
  readonly recipe: Recipe | undefined;
  /** Whether its codes are taken over as they are. */
  readonly isCopied: boolean;
}

/** Bytes, and where in a tensor they go. */
export type Piece = readonly [tensor: Declared, at: number, bytes: Uint8Array];

/** Where a task's slabs go. */
export interface Placement {
  /** The first takes the bytes of a task with no recipe. */
  readonly tensors: readonly Declared[];
  /** Slabs must begin at a multiple of this row. */
  readonly rowStep: number;
  /** Throws a `Fault` for codes that the layout cannot hold. */
  pieces(parts: Parts, rows: Rows): Piece[];
}

export interface OutputFile {
  /** Within the folder, or empty if the output is this one file. */
  readonly name: string;
  /** Its first bytes, or all of them. */
  readonly header: Uint8Array;
  readonly size: number;
  readonly offsets?: ReadonlyMap<Declared, number>;
}

export interface Plan {
  readonly files: readonly OutputFile[];
  readonly placements: ReadonlyMap<Task, Placement>;
  /** Data that comes from no task. */
  readonly derived?: readonly Piece[];
  readonly notes: readonly string[];
}

export interface Target {
  readonly layout: string;
  /** Whether layers that runtimes fuse, such as Q, K and V, must have one tensor scale. */
  readonly sharesTensorScales: boolean;
  /** Whether a model may have tensors in several quantized formats. */
  readonly mixesFormats: boolean;
  /** Why it cannot hold a tensor in a quantized format, if it cannot. */
  obstacle(source: Logical, recipe: Recipe): string | undefined;
  /** Whether it wants a tensor in binary32 if that is not quantized. */
  wantsF32(source: Logical): boolean;
  plan(tasks: readonly Task[]): Promise<Plan>;
}

export function wholeFile(name: string, content: Uint8Array | object): OutputFile {
  const header = content instanceof Uint8Array ? content : new TextEncoder().encode(stringify(content));
  return { name, header, size: header.length };
}

export function unevenRows({ shape }: Logical, multiple: number): string | undefined {
  return (shape.at(-1) as number) % multiple === 0 ? undefined : `its rows are not a multiple of ${multiple} values`;
}
