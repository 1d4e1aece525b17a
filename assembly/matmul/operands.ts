// Activations as the kernels read them.
//
// An operand row is a stream of 32-bit words. Bytes and interleaved floats are in column order. Shorts and other floats
// have each quad as 0 2 1 3, which is how the weights come out of decoding. As `Floats` they are just the values,
// followed by a lifted copy if the job asks for one. As integers, each group is a correction, the steps, and a binary32
// scale. Sums start from the correction, which cancels the offset that decoded weights carry. For several-rows.ts, every
// four rows are interleaved word by word.

import { Arithmetic, BLOCK, OUTLIER_BYTES, Product } from "../abi";

/** Operand rows that several-rows.ts takes at once. */
export const INTERLEAVED: u32 = 4;

export class Operands {
  /** Words in one block of one row. */
  @inline static blockWords(job: Product): u32 {
    if (job.arithmetic === Arithmetic.Floats) return BLOCK;
    return (job.arithmetic === Arithmetic.Shorts ? BLOCK / 2 : BLOCK / 4) + 2 * (BLOCK / job.group);
  }

  /** False only for the one-row kernels: direct floats, and a single direct row of integers. */
  @inline static isInterleaved(job: Product): bool {
    return job.direct === 0 || (job.arithmetic !== Arithmetic.Floats && job.count * job.planes > 1);
  }

  /** Bytes from one word of a row to the next. */
  @inline static stride(job: Product): u32 {
    return Operands.isInterleaved(job) ? 4 * INTERLEAVED : 4;
  }

  @inline static address(job: Product, row: u32, block: u32): usize {
    const place = Operands.isInterleaved(job) ? row % INTERLEAVED : 0;
    const offset = block * Operands.blockWords(job) * Operands.stride(job);
    return job.operands + (row - place) * job.operandBytes + place * 4 + offset;
  }

  @inline static toLifted(job: Product): u32 {
    return job.weights.blocks * BLOCK * 4;
  }

  /** Stores four words, and returns the address after them. */
  @inline static put(at: usize, stride: u32, words: v128): usize {
    if (stride === 4) {
      v128.store(at, words);
    } else {
      v128.store32_lane(at, words, 0);
      v128.store32_lane(at, words, 1, 16);
      v128.store32_lane(at, words, 2, 32);
      v128.store32_lane(at, words, 3, 48);
    }
    return at + 4 * stride;
  }
}

/** What `prepare` found in one row of X. `maxOutliers` outliers follow, then a binary32 for each block. */
@unmanaged
export class RowReport {
  /** Nonzero if the operands cannot meet the contract: the row must be done again with `Floats` and a panel. */
  unfit: i32;
  /** Blocks that are zero in the operands, and are multiplied apart in binary32. */
  outliers: u32;
  /** For direct floats, what the sums are multiplied by. */
  xScale: f32;

  @inline static of(job: Product, index: u32): RowReport {
    return changetype<RowReport>(job.reports + index * job.reportBytes);
  }

  @inline outlier(index: u32): usize {
    return changetype<usize>(this) + offsetof<RowReport>() + index * OUTLIER_BYTES;
  }

  @inline risks(job: Product): usize {
    return this.outlier(job.maxOutliers);
  }
}
