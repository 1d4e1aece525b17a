import type { Arena } from "../runtime/arena.ts";
import { Frame } from "../runtime/frame.ts";
import { BLOCK, CHUNK_BLOCKS, writeRows, writeWalk } from "../runtime/generated.ts";
import type { Pool } from "../runtime/pool.ts";
import { type Job, type Steps, VALUE_WORK } from "../runtime/steps.ts";
import type { KernelName } from "../runtime/tiles.ts";
import { Window } from "../runtime/window.ts";
import type { Values } from "./arguments.ts";

/** Blocks in a tile. It is fixed, so that sums over tiles do not depend on the thread count. */
const TILE_BLOCKS = 4 * CHUNK_BLOCKS;
/** The longest ordered run that makes a tile. A slab has room for one in the smallest arena. */
const MOST_ORDERED_BLOCKS = 2 * TILE_BLOCKS;
/** Tiles in a slab, for each thread: 256 KB of binary32, which is still in cache when the kernel reads it. */
const SLAB_TILES = 4;
/** Tiles in a slab that is left to the workers: enough to pay for waking them, and a millisecond or two to copy. */
const BACKGROUND_SLAB_TILES = 64;

/** A caller's row-major array. */
export interface CallerRows {
  readonly array: ArrayBufferView;
  readonly rowBytes: number;
  readonly blockBytes: number;
  /** Where in the array, in bytes, the matrix's row 0 lies. It is negative if the array begins with a later row. */
  readonly offset: number;
  /** Whether the kernel writes it, and does not read it. */
  readonly isWritten?: boolean;
}

/** `firstRow` is the row of `values` that is the matrix's row 0. */
export function valueRows(values: Values, columns: number, firstRow: number): CallerRows {
  const rowBytes = columns * values.BYTES_PER_ELEMENT;
  return { array: values, rowBytes, blockBytes: BLOCK * values.BYTES_PER_ELEMENT, offset: firstRow * rowBytes };
}

/** The fields of `Walk` in assembly/abi.ts, with the caller's arrays in place of its two `Rows`. */
export interface WalkPlan {
  readonly kernel: KernelName;
  readonly matrix: number;
  readonly otherMatrix?: number;
  readonly first: number;
  readonly end: number;
  readonly argument?: number;
  readonly rows?: CallerRows;
  /** In place of `rows`, the address of a record for rows that are in the arena. */
  readonly placedRows?: number;
  readonly otherRows?: CallerRows;
  /** For stochastic rounding. */
  readonly seed?: number | undefined;
  readonly countsLosses?: boolean;
  /** Used only if the walk is serial. */
  readonly sums?: number;
  /** For HiF4, the blocks in a row. No slab parts the two of a unit. */
  readonly unitRowBlocks?: number;
  /** Each run of so many blocks, from `first` on, must be visited in order. With long runs, a slab is one tile. */
  readonly orderedBlocks?: number | undefined;
  /** For an async call, this walk's share of the progress. */
  readonly share?: number | undefined;
  /** Takes the address of each tile's result, in order. */
  readonly onResult?: (address: number) => void;
}

/** Undefined if the walk must be serial. */
function tileBlocksOf({ orderedBlocks = 1 }: WalkPlan): number | undefined {
  return orderedBlocks > MOST_ORDERED_BLOCKS ? undefined : orderedBlocks * Math.ceil(TILE_BLOCKS / orderedBlocks);
}

/** One of the caller's arrays, as a slab of blocks sees it. */
class StagedRows {
  readonly window: Window;
  readonly record: number;
  readonly isWritten: boolean;
  readonly #frame: Frame;
  readonly #rows: CallerRows;

  constructor(frame: Frame, rows: CallerRows, slabBlocks: number) {
    this.window = new Window(frame, rows.array, slabBlocks * rows.blockBytes);
    this.record = frame.reserve(writeRows.bytes);
    this.isWritten = rows.isWritten === true;
    this.#frame = frame;
    this.#rows = rows;
  }

  moveTo(first: number, end: number): Window {
    const { rowBytes, blockBytes, offset } = this.#rows;
    const perRow = Math.ceil(rowBytes / blockBytes);
    const start = (block: number): number => Math.floor(block / perRow) * rowBytes + (block % perRow) * blockBytes;
    const { address } = this.window.moveTo(offset + start(first), offset + start(end));
    writeRows(this.#frame.arena, this.record / 4, { origin: address - start(first), rowBytes, blockBytes });
    return this.window;
  }
}

/** Room for one slab of a walk. */
class Slab {
  readonly #record: number;
  readonly #results: number;
  #tiles = 0;
  #loaded = 0;
  readonly #frame: Frame;
  readonly #plan: WalkPlan;
  readonly #blocks: number;
  readonly #arrays: (StagedRows | undefined)[];

  constructor(frame: Frame, plan: WalkPlan, blocks: number) {
    this.#record = frame.reserve(writeWalk.bytes);
    this.#results = frame.reserve(8 * Math.ceil(blocks / TILE_BLOCKS));
    this.#frame = frame;
    this.#plan = plan;
    this.#blocks = blocks;
    this.#arrays = [plan.rows, plan.otherRows].map((rows) => rows && new StagedRows(frame, rows, blocks));
  }

  /** Returns the block after its last. */
  load(first: number): number {
    const plan = this.#plan;
    let end = Math.min(first + this.#blocks, plan.end);
    if (plan.unitRowBlocks) end -= (end % plan.unitRowBlocks) % 2;
    const parallelBlocks = tileBlocksOf(plan);
    const tileBlocks = parallelBlocks ?? this.#blocks;
    this.#loaded = end - first;
    this.#tiles = Math.ceil((end - first) / tileBlocks);
    for (const rows of this.#arrays) {
      const window = rows?.moveTo(first, end);
      if (!rows?.isWritten) window?.copyIn();
    }
    writeWalk(this.#frame.arena, this.#record / 4, {
      matrix: plan.matrix,
      otherMatrix: plan.otherMatrix ?? 0,
      first,
      end,
      tileBlocks,
      rows: this.#arrays[0]?.record ?? plan.placedRows ?? 0,
      otherRows: this.#arrays[1]?.record ?? 0,
      argument: plan.argument ?? 0,
      sums: parallelBlocks ? 0 : (plan.sums ?? 0),
      results: this.#results,
      isStochastic: Number(plan.seed !== undefined),
      seed: plan.seed ?? 0,
      countsLosses: Number(plan.countsLosses === true),
    });
    return end;
  }

  job(meanwhile?: () => void): Job {
    const { kernel, first, end, share = 0 } = this.#plan;
    return {
      arena: this.#frame.arena,
      kernel,
      record: this.#record,
      tiles: this.#tiles,
      work: this.#loaded * BLOCK * VALUE_WORK,
      share: (share * this.#loaded) / (end - first),
      meanwhile,
    };
  }

  unload(): void {
    const { onResult } = this.#plan;
    for (const rows of this.#arrays) if (rows?.isWritten) rows.window.copyOut();
    if (onResult) for (let tile = 0; tile < this.#tiles; tile++) onResult(this.#results + 8 * tile);
  }
}

function slabBlocks({ threads }: Pool, arena: Arena, plan: WalkPlan): number {
  const parallelBlocks = tileBlocksOf(plan);
  if (plan.rows === undefined && plan.otherRows === undefined)
    return parallelBlocks ? Infinity : BACKGROUND_SLAB_TILES * TILE_BLOCKS;
  const isInBackground = plan.share !== undefined && threads > 1;
  const tiles = isInBackground ? BACKGROUND_SLAB_TILES : (parallelBlocks ? threads : 1) * SLAB_TILES;
  const tileBlocks = parallelBlocks ?? TILE_BLOCKS;
  const tileBytes = tileBlocks * ((plan.rows?.blockBytes ?? 0) + (plan.otherRows?.blockBytes ?? 0));
  return tileBlocks * Math.min(tiles, Math.floor(arena.slabBytes / 2 / tileBytes));
}

/** `walk`, with its working memory left in the frame. */
export function* walkSlabs(pool: Pool, frame: Frame, plan: WalkPlan): Steps {
  const { first, end } = plan;
  if (first === end) return;
  const blocks = Math.min(end - first, slabBlocks(pool, frame.arena, plan));
  let current = new Slab(frame, plan, blocks);
  if (pool.threads === 1 || blocks === end - first) {
    for (let start = first; start < end; ) {
      start = current.load(start);
      yield current.job();
      current.unload();
    }
    return;
  }
  let other = new Slab(frame, plan, blocks);
  let next = current.load(first);
  for (let isFirst = true, hasMore = true; hasMore; isFirst = false) {
    hasMore = next < end;
    yield current.job(() => {
      if (!isFirst) other.unload();
      if (hasMore) next = other.load(next);
    });
    [current, other] = [other, current];
  }
  other.unload();
}

/**
 * Runs a kernel over a range of blocks, passing the caller's arrays through the arena a slab at a time. Only the caller
 * can copy them, so with threads it empties and refills one slab while the workers are busy with another.
 */
export function walk(pool: Pool, { arena }: Frame, plan: WalkPlan): Steps {
  return Frame.with(arena, (frame) => walkSlabs(pool, frame, plan));
}

/** `walk`, for a kernel whose results are made of `HAS_SPECIALS` and `HAS_BAD_CODES`. Returns them all together. */
export function* walkForFindings(pool: Pool, frame: Frame, plan: WalkPlan): Steps<number> {
  let findings = 0;
  const onResult = (address: number): void => {
    findings |= frame.arena.words[address / 4];
  };
  yield* walk(pool, frame, { ...plan, onResult });
  return findings;
}

/** A call that is one `walkForFindings`. `plan` stores its records in the frame. */
export function walkNow(pool: Pool, arena: Arena, plan: (frame: Frame) => WalkPlan): number {
  return pool.complete(() => Frame.with(arena, (frame) => walkForFindings(pool, frame, plan(frame))));
}
