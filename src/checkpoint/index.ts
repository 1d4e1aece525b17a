/// <reference lib="esnext.disposable" preserve="true" />

// From the package's entry, which also brings its declarations of WebAssembly's types.
export type { Tensor } from "../index.ts";

export { type Checkpoint, type OpenOptions, openCheckpoint, type ReadOptions, type TensorInfo } from "./checkpoint.ts";
export { type ConvertOptions, type ConvertReport, convertCheckpoint, type LayoutName } from "./convert/convert.ts";
export type { TensorReport } from "./convert/run-tasks.ts";
export { CheckpointError } from "./errors.ts";
export type { Source } from "./sources/locate.ts";
export { swizzleScales, unswizzleScales } from "./swizzle.ts";
