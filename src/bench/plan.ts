// What `narrowfloat bench` is asked, and what it answers.

import type { Activations, EngineOptions, FormatName } from "../index.ts";
import type { Peer } from "./contender.ts";
import type { Limits } from "./limits.ts";

/** Takes what is being done, and the share of the whole that is over. */
export type OnProgress = (task: string, share: number) => void;

export interface BenchPlan extends Pick<EngineOptions, "threads" | "simd"> {
  readonly formats: readonly FormatName[];
  /** By default `"auto"`, and `"int8"` for the formats that gain by it. */
  readonly activations?: readonly Activations[];
  /** N and K of the weights. */
  readonly shapes: readonly (readonly [number, number])[];
  /** M of the activations. */
  readonly rows: readonly number[];
  /** Turns that each contender takes. */
  readonly rounds: number;
  /** Other libraries by name, which take turns with the first format. */
  readonly peers?: ReadonlyMap<string, Peer>;
  readonly onProgress?: OnProgress;
}

export interface Measurement {
  /** A format and a mode, or the name of a peer. */
  readonly contender: string;
  readonly m: number;
  readonly n: number;
  readonly k: number;
  readonly multiplyAddsPerSecond: number;
  readonly weightBytesPerSecond: number;
  /** The limit that applies: reading for M = 1, and otherwise multiplying such operands. */
  readonly limit: keyof Limits;
  readonly shareOfLimit: number;
}

export interface BenchResult {
  readonly simd: string;
  readonly threads: number;
  readonly notes: readonly string[];
  /** Bytes, or multiply-adds, a second. */
  readonly limits: Limits;
  readonly measurements: readonly Measurement[];
}

export interface ThreadsPlan extends Omit<BenchPlan, "threads"> {
  /** By default one, and as many as an engine would take. */
  readonly threads?: readonly number[];
}

export interface BenchReport {
  readonly runtime: string;
  /** One for each count of threads. */
  readonly runs: readonly BenchResult[];
}

export const DEFAULT_PLAN: ThreadsPlan = {
  formats: ["mxfp4", "nvfp4", "fp8-e4m3", "hif8", "bf16"],
  shapes: [[4096, 4096]],
  rows: [1, 8, 128],
  rounds: 3,
};
