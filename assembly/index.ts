// The kernels. Each does one tile of a job, on any thread and in any order, with `scratch` as its working memory.
// They neither allocate nor validate.

import { Product, Walk } from "./abi";
import { CopyBlocks, Dequantize, ExportParts, ImportParts, Quantize, Survey } from "./convert";
import { DotMatrices, DotWithValues } from "./dot";
import { dispatch } from "./formats/dispatch";
import { Multiply } from "./matmul/multiply";
import { MeasureColumns } from "./matmul/outliers";
import { Prepare } from "./matmul/prepare";
import { Walker } from "./walk";

function walk<V>(job: Walk, tile: u32, scratch: usize): void {
  dispatch<Walker<V>, Walk>(job.matrix.decoder, job, tile, scratch);
}

export function survey(job: Walk, tile: u32, scratch: usize): void {
  walk<Survey>(job, tile, scratch);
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
  dispatch<DotMatrices, Walk>(job.matrix.decoder, job, tile, scratch);
}

export function measureColumns(job: Product, tile: u32, scratch: usize): void {
  dispatch<MeasureColumns, Product>(job.weights.decoder, job, tile, scratch);
}

export function prepare(job: Product, tile: u32, scratch: usize): void {
  const format = changetype<usize>(job.coded) !== 0 ? job.coded : job.weights;
  dispatch<Prepare, Product>(format.decoder, job, tile, scratch);
}

export function multiply(job: Product, tile: u32, scratch: usize): void {
  dispatch<Multiply, Product>(job.weights.decoder, job, tile, scratch);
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
