// The kernels. Each does one tile of a job, on any thread and in any order, with `scratch` as its working memory.
// They neither allocate nor validate.

import { Walk } from "./abi";
import { CopyBlocks, Decode, Dequantize, Encode, ExportParts, ImportParts, Quantize, Survey, Weigh } from "./convert";
import { DotMatrices, DotWithValues } from "./dot";
import { walk } from "./walk";

export { probe } from "./limits";
export { attend, mergeParts } from "./llm/attention";
export { remember } from "./llm/pages";
export { gate, mix, normalize, route, weighChoices } from "./llm/rows";
export { multiplyFewRows } from "./matmul/few-weight-rows";
export { multiply } from "./matmul/multiply";
export { measureColumns } from "./matmul/outliers";
export { prepare } from "./matmul/prepare";
export { transpose } from "./transpose";

export function encode(job: Walk, tile: u32, scratch: usize): void {
  walk<Encode>(job, tile, scratch);
}

export function decode(job: Walk, tile: u32, scratch: usize): void {
  walk<Decode>(job, tile, scratch);
}

export function survey(job: Walk, tile: u32, scratch: usize): void {
  walk<Survey>(job, tile, scratch);
}

export function weigh(job: Walk, tile: u32, scratch: usize): void {
  walk<Weigh>(job, tile, scratch);
}

export function quantize(job: Walk, tile: u32, scratch: usize): void {
  walk<Quantize>(job, tile, scratch);
}

export function dequantize(job: Walk, tile: u32, scratch: usize): void {
  walk<Dequantize>(job, tile, scratch);
}

export function importParts(job: Walk, tile: u32, scratch: usize): void {
  walk<ImportParts>(job, tile, scratch);
}

export function exportParts(job: Walk, tile: u32, scratch: usize): void {
  walk<ExportParts>(job, tile, scratch);
}

export function copyBlocks(job: Walk, tile: u32, scratch: usize): void {
  walk<CopyBlocks>(job, tile, scratch);
}

export function dotWithValues(job: Walk, tile: u32, scratch: usize): void {
  walk<DotWithValues>(job, tile, scratch);
}

export function dotMatrices(job: Walk, tile: u32, scratch: usize): void {
  walk<DotMatrices>(job, tile, scratch);
}

/** Multiplies `value` by a large number `times` times, for timing. See `multipliesSubnormalsQuickly`. */
export function multiplyOften(value: f32, times: u32): f32 {
  let sum = f32x4.splat(0);
  for (let factor = f32x4.splat(1e30); times > 0; times--, factor = f32x4.neg(factor)) {
    sum = f32x4.add(sum, f32x4.mul(f32x4.splat(value), factor));
  }
  return f32x4.extract_lane(sum, 0);
}

/** The four-way byte dot product of four -128s and four 0xFFs, which are out of its range. See `tuningFor`. */
export function outOfRangeDot(): i32 {
  if (ASC_FEATURE_RELAXED_SIMD) {
    const x = v128.load32_splat(memory.data<u32>([0x80808080]));
    const weights = v128.load32_splat(memory.data<u32>([0xffffffff]));
    return i32x4.extract_lane(i32x4.relaxed_dot_i8x16_i7x16_add_s(x, weights, i32x4.splat(0)), 0);
  }
  return 0;
}
