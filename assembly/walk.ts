import { CHUNK_BLOCKS, Scaling, Walk } from "./abi";

/** `block`, or the one before if that would part the two blocks of a HiF4 unit, or the end of the walk. */
function boundary(job: Walk, block: u32): u32 {
  if (block >= job.end) return job.end;
  return job.matrix.scaling === Scaling.hif4 ? block - ((block % job.matrix.blocks) & 1) : block;
}

/**
 * Takes one tile of a `Walk` through visitor V, a chunk at a time. V is a class with a method
 * `visit(job, first, count, chunk, result)`. `result` is the tile's own, and starts as zero.
 */
export function walk<V>(job: Walk, tile: u32, scratch: usize): void {
  const start = job.first + tile * job.tileBlocks;
  const end = boundary(job, start + job.tileBlocks);
  const result = job.results + tile * 8;
  store<u64>(result, 0);
  for (let first = boundary(job, start); first < end; ) {
    const next = min(end, boundary(job, first + CHUNK_BLOCKS));
    changetype<V>(0).visit(job, first, next - first, scratch, result);
    first = next;
  }
}
