import { CHUNK_BLOCKS, Walk } from "./abi";
import { Format } from "./formats/format";

/**
 * The kernel that takes one tile of a `Walk` through visitor V, a chunk at a time. V is a class with a method
 * `visit<F extends Format>(job, first, count, chunk, result)`. `result` is the tile's own, and starts as zero.
 */
export class Walker<V> {
  run<F extends Format>(job: Walk, tile: u32, scratch: usize): void {
    const start = job.first + tile * job.tileBlocks;
    const end = min(job.end, start + job.tileBlocks);
    const result = job.results + tile * 8;
    store<u64>(result, 0);
    for (let first = start; first < end; first += CHUNK_BLOCKS) {
      changetype<V>(0).visit<F>(job, first, min<u32>(CHUNK_BLOCKS, end - first), scratch, result);
    }
  }
}
