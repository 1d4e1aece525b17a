// A call is written once, as a generator of jobs. `Pool.complete` runs it at once, and `Background` a little at a time.

import type { Arena } from "./arena.ts";
import type { KernelName } from "./tiles.ts";

export interface Job {
  readonly arena: Arena;
  readonly kernel: KernelName;
  /** The address of the kernel's record. */
  readonly record: number;
  readonly tiles: number;
  /** About how many multiply-adds would take as long. */
  readonly work: number;
  /** Its share of the call's progress. */
  readonly share: number;
  /** What the caller does while the workers begin. */
  readonly meanwhile?: (() => void) | undefined;
  /** For a bundle, the jobs in it. */
  readonly parts?: readonly Job[];
}

/** The `work` of converting one value. */
export const VALUE_WORK = 32;

/**
 * Yields a job to have it run, and nothing where it may just be paused. Other calls may run at any yield, and replace an
 * arena's views. It may be ended at any yield too, and is then begun afresh if the cause was a lost worker.
 */
export type Steps<Result = void> = Generator<Job | undefined, Result, void>;

/** Bytes that take the caller about a millisecond to go through. */
const PIECE_BYTES = 2 ** 20;

/** Takes the caller through `length` items of `itemBytes`, a piece at a time. It stops early if `visit` returns true. */
export function* inPieces(length: number, itemBytes: number, visit: (begin: number, end: number) => unknown): Steps {
  const piece = PIECE_BYTES / itemBytes;
  for (let begin = 0; begin < length; begin += piece) {
    if (begin > 0) yield;
    if (visit(begin, Math.min(length, begin + piece)) === true) return;
  }
}
