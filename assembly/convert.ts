// Into and out of a quantized matrix, and of bare codes. Unless a visitor says otherwise, its result is made of
// `HAS_SPECIALS` and `HAS_BAD_CODES`.

import { BLOCK, HAS_BAD_CODES, Scaling, Walk } from "./abi";
import { CHUNK_BYTES, Chunk, decodeBlocks, encodeBlocks, loadCodes, storeCodes } from "./chunk";
import { decodeElements, inspectCodes } from "./elements/decode";
import { encodeElements } from "./elements/encode";
import { packPairs, translate, unpackPairs } from "./elements/packing";
import { roundStochastically } from "./elements/rounding";
import { gather, scatter } from "./layout";
import { placeForBlocks, placeForValues, readBlocks, readValues, writeBlocks, writeValues } from "./rows";
import { E4m3Scale } from "./scales/block-scales";
import { ChooseCells, eachSegment } from "./scales/grid";
import { SearchCells } from "./scales/hif8-search";
import { largestMagnitude } from "./simd";

function report(result: usize, found: i32): void {
  store<i32>(result, load<i32>(result) | found);
}

/**
 * The result is the bits of the largest magnitude in `rows`, then the tensor scale that it calls for. A binary32 grid is
 * filled by the rule that is the argument; tiles that share a cell must then run one after another.
 */
export class Survey {
  visit(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    const matrix = job.matrix;
    const values = readValues(job.rows, first, count, Chunk.values(chunk));
    const largest = max(load<i32>(result), largestMagnitude(values, count * BLOCK));
    store<i32>(result, largest);
    store<f32>(result, matrix.scaling === Scaling.e4m3 ? E4m3Scale.tensorScale(largest, matrix.codec) : 1, 4);
    if (matrix.scaling !== Scaling.f32) return;
    eachSegment<ChooseCells>(Chunk.segment(chunk), matrix, first, count, values, job.argument);
  }
}

/** After `Survey`, finishes the search of a binary32 grid. The same goes for its tiles. */
export class Weigh {
  visit(job: Walk, first: u32, count: u32, chunk: usize, _result: usize): void {
    const values = readValues(job.rows, first, count, Chunk.values(chunk));
    eachSegment<SearchCells>(
      Chunk.segment(chunk),
      job.matrix,
      first,
      count,
      values,
      job.sums !== 0 ? job.sums : chunk + CHUNK_BYTES,
    );
  }
}

/** From `rows` to `matrix`. The argument is the scale rule. */
export class Quantize {
  visit(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    const values = readValues(job.rows, first, count, Chunk.values(chunk));
    report(result, encodeBlocks(chunk, job, first, count, values, result + 4));
  }
}

/** From `matrix` to `rows`. */
export class Dequantize {
  visit(job: Walk, first: u32, count: u32, chunk: usize, _result: usize): void {
    const values = placeForValues(job.rows, first, Chunk.values(chunk));
    decodeBlocks(chunk, job.matrix, first, count, values);
    writeValues(job.rows, first, count, values);
  }
}

/** From `rows` and any `otherRows` to `matrix`. The argument is the number of columns. */
export class ImportParts {
  visit(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    const matrix = job.matrix;
    const bits = matrix.codec.bits;
    let codes = Chunk.codes(chunk, bits);
    if (bits === 4) {
      unpackPairs(readBlocks(job.rows, first, count, Chunk.packed(chunk)), count, codes);
      // The spare nibble of an odd row may hold anything.
      const spare = <u32>job.argument % BLOCK;
      for (let last = matrix.blocks - 1 - (first % matrix.blocks); spare & 1 && last < count; last += matrix.blocks) {
        store<u8>(codes + last * BLOCK + spare, 0);
      }
    } else {
      codes = readBlocks(job.rows, first, count, codes);
    }
    const hasScales = changetype<usize>(job.otherRows) !== 0;
    const scales = hasScales ? readBlocks(job.otherRows, first, count, Chunk.scaleCodes(chunk)) : 0;
    report(result, storeCodes(chunk, matrix, first, count, codes, scales));
  }
}

/** From `matrix` to `rows` and any `otherRows`. */
export class ExportParts {
  visit(job: Walk, first: u32, count: u32, chunk: usize, _result: usize): void {
    const bits = job.matrix.codec.bits;
    const codes = Chunk.codes(chunk, bits);
    loadCodes(chunk, job.matrix, first, count, codes);
    if (job.matrix.codec.fromStored !== 0) translate(job.matrix.codec.fromStored, codes, count * BLOCK, codes);
    if (bits === 4) packPairs(codes, count, Chunk.packed(chunk));
    writeBlocks(job.rows, first, count, bits === 4 ? Chunk.packed(chunk) : codes);
    if (changetype<usize>(job.otherRows) !== 0) writeBlocks(job.otherRows, first, count, Chunk.scaleCodes(chunk));
  }
}

/** The tiles of `otherMatrix`, starting at the block that the argument gives, to those of `matrix`. */
export class CopyBlocks {
  visit(job: Walk, first: u32, count: u32, chunk: usize, _result: usize): void {
    gather(job.otherMatrix, first + job.argument, count, Chunk.values(chunk), Chunk.scaleCodes(chunk));
    scatter(job.matrix, first, count, Chunk.values(chunk), Chunk.scaleCodes(chunk));
  }
}

/** From `rows` to codes of the matrix's element type in `otherRows`. The argument is nonzero to saturate. */
export class Encode {
  visit(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    let values = readValues(job.rows, first, count, Chunk.values(chunk));
    if (job.isStochastic !== 0) {
      roundStochastically(job.matrix.codec, job.seed, first * BLOCK, values, count * BLOCK, Chunk.values(chunk));
      values = Chunk.values(chunk);
    }
    const codes = placeForBlocks(job.otherRows, first, Chunk.codes(chunk, 16));
    if (encodeElements(job.matrix.codec, job.argument !== 0, values, count * BLOCK, codes))
      report(result, HAS_BAD_CODES);
    writeBlocks(job.otherRows, first, count, codes);
  }
}

/** The reverse. */
export class Decode {
  visit(job: Walk, first: u32, count: u32, chunk: usize, result: usize): void {
    const codec = job.matrix.codec;
    const codes = readBlocks(job.otherRows, first, count, Chunk.codes(chunk, 16));
    const values = placeForValues(job.rows, first, Chunk.values(chunk));
    if (codec.bits < 8) report(result, inspectCodes(codec, codes, count * BLOCK));
    decodeElements(codec, codec.values, codes, count * BLOCK, values);
    writeValues(job.rows, first, count, values);
  }
}
