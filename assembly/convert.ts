// Into and out of a quantized matrix.

import { BLOCK, ScaleRule, Walk } from "./abi";
import { Chunk, decodeBlocks, encodeChunk, gatherChunk } from "./chunk";
import { Format } from "./formats/format";
import { BLOCK_BYTES, scatter } from "./layout";
import { placeForValues, readBlocks, readValues, writeBlocks, writeValues } from "./rows";
import { copy, largestMagnitude } from "./simd";

/** The result is the bits of the largest magnitude in `rows`, then the tensor scale that it calls for. */
export class Survey {
  visit<F extends Format>(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    const values = readValues(job.rows, first, count, Chunk.values(chunk));
    const largest = max(load<i32>(result), largestMagnitude(values, count * BLOCK));
    store<i32>(result, largest);
    store<f32>(result, changetype<F>(0).tensorScale(largest), 4);
  }
}

/** From `rows` to `matrix`. The argument is the scale rule. */
export class Quantize {
  visit<F extends Format>(job: Walk, first: u32, count: u32, chunk: usize, _result: usize): void {
    const values = readValues(job.rows, first, count, Chunk.values(chunk));
    encodeChunk<F>(chunk, count, values, <ScaleRule>job.argument, job.matrix.tensorScale);
    scatter<F>(job.matrix, first, count, Chunk.elements(chunk), Chunk.scaleCodes(chunk));
  }
}

/** From `matrix` to `rows`. */
export class Dequantize {
  visit<F extends Format>(job: Walk, first: u32, count: u32, chunk: usize, _result: usize): void {
    const values = placeForValues(job.rows, first, Chunk.values(chunk));
    decodeBlocks<F>(chunk, job.matrix, first, count, values);
    writeValues(job.rows, first, count, values);
  }
}

/** From `rows` and `otherRows` to `matrix`. The argument masks the bits in use in each row's last byte. */
export class ImportParts {
  visit<F extends Format>(job: Walk, first: u32, count: u32, chunk: usize, _result: usize): void {
    const blocks = job.matrix.blocks;
    const elements = Chunk.elements(chunk);
    const padded = readBlocks(job.rows, first, count, elements);
    if (padded !== elements) copy(elements, padded, count * BLOCK_BYTES);
    for (let last = blocks - 1 - (first % blocks); last < count; last += blocks) {
      const lastByte = elements + last * BLOCK_BYTES + ((job.rows.rowBytes - 1) % BLOCK_BYTES);
      store<u8>(lastByte, load<u8>(lastByte) & job.argument);
    }
    scatter<F>(job.matrix, first, count, elements, readBlocks(job.otherRows, first, count, Chunk.scaleCodes(chunk)));
  }
}

/** From `matrix` to `rows` and `otherRows`. */
export class ExportParts {
  visit<F extends Format>(job: Walk, first: u32, count: u32, chunk: usize, _result: usize): void {
    gatherChunk<F>(chunk, job.matrix, first, count);
    writeBlocks(job.rows, first, count, Chunk.elements(chunk));
    writeBlocks(job.otherRows, first, count, Chunk.scaleCodes(chunk));
  }
}

/** From `otherMatrix`, starting at the block that the argument gives, to `matrix`. */
export class CopyBlocks {
  visit<F extends Format>(job: Walk, first: u32, count: u32, chunk: usize, _result: usize): void {
    gatherChunk<F>(chunk, job.otherMatrix, first + job.argument, count);
    scatter<F>(job.matrix, first, count, Chunk.elements(chunk), Chunk.scaleCodes(chunk));
  }
}
