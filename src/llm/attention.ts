import { PAGE_POSITIONS, PART_TAIL_BYTES, QUERY_ROWS, writeAttention } from "../runtime/generated.ts";
import type { Steps } from "../runtime/steps.ts";
import type { KvCache } from "./kv-cache.ts";
import { rowJob, tileRowsFor } from "./operations.ts";
import type { Network } from "./weights.ts";
import type { Floats, Workspace } from "./workspace.ts";

/** One sequence's rows of a step, in one layer. */
export interface Attending {
  readonly cache: KvCache;
  readonly position: number;
  readonly queries: Floats;
  readonly keys: Floats;
  readonly values: Floats;
  /** From `writeTurns`. */
  readonly turns: Floats;
  /** For the last tokens, which alone attend. */
  readonly out: Floats;
}

/** A job has about this many tiles, however many threads there are, as the splits show in the rounding. */
const WANTED_TILES = 16;
/** Multiply-adds that pay for a part of a softmax. */
const LEAST_TILE_WORK = 2 ** 15;
/** Each is as slow as this many of a product's. */
const WORK_FACTOR = 2;

/** RoPE's cosines, and then its sines with the sign that each column's partner takes, for one position. */
export function writeTurns(
  { frequencies, magnitude, pairsNeighbours }: Network,
  position: number,
  row: Float32Array,
): void {
  const pairs = frequencies.length;
  for (let pair = 0; pair < pairs; pair++) {
    const first = pairsNeighbours ? 2 * pair : pair;
    const second = first + (pairsNeighbours ? 1 : pairs);
    const angle = position * frequencies[pair];
    row[first] = row[second] = magnitude * Math.cos(angle);
    row[2 * pairs + second] = magnitude * Math.sin(angle);
    row[2 * pairs + first] = -row[2 * pairs + second];
  }
}

/** Adds the keys and values to the cache, and has the queries attend to it. */
export function* attend(space: Workspace, network: Network, layer: number, attending: Attending): Steps {
  const { heads, keyHeads, headSize, epsilon, windowOf, context } = network.architecture;
  const { queryNorm, keyNorm, sinks } = network.layers[layer];
  const { cache, position, queries, keys, values, turns, out } = attending;
  const { allocation, headBytes } = cache.layers[layer];
  const arena = space.runtime.arenas[allocation.arena];
  const frame = space.frameOf(arena);
  const group = heads / keyHeads;
  const tokens = queries.rows;
  const firstQuery = tokens - out.rows;
  const window = Math.min(windowOf(layer), context);

  const firstPage = Math.floor(Math.max(0, position + firstQuery + 1 - window) / PAGE_POSITIONS);
  const pages = Math.ceil((position + tokens) / PAGE_POSITIONS) - firstPage;
  const tilesPerSplit = keyHeads * Math.ceil((out.rows * group) / QUERY_ROWS);
  const work = 2 * out.rows * heads * headSize * pages * PAGE_POSITIONS;
  const wantedSplits = Math.min(WANTED_TILES, work / LEAST_TILE_WORK) / Math.max(1, tilesPerSplit);
  const splitPages = Math.ceil(pages / Math.max(1, Math.floor(wantedSplits)));
  const splits = Math.ceil(pages / splitPages);

  const place = space.placeFor(out, arena);
  // Each head of a token is passed over several times.
  const rowValues = 2 * (group + 2) * headSize;
  const record = frame.put(writeAttention, {
    queries: space.bring(queries, arena),
    keys: space.bring(keys, arena),
    values: space.bring(values, arena),
    queryRowBytes: queries.rowBytes,
    keyRowBytes: keys.rowBytes,
    tokens,
    position,
    firstQuery,
    keyHeads,
    group,
    headSize,
    queryNorm: space.bring(queryNorm, arena),
    keyNorm: space.bring(keyNorm, arena),
    epsilon,
    turns: space.bring(turns, arena),
    pairsNeighbours: Number(network.pairsNeighbours),
    cache: allocation.address,
    headBytes,
    codec: arena.codec(cache.element),
    window,
    sinks: space.bring(sinks, arena),
    firstPage,
    splits,
    splitPages,
    parts: frame.reserve(out.rows * heads * splits * (4 * headSize + PART_TAIL_BYTES)),
    out: place,
    tileRows: tileRowsFor(rowValues),
  });
  yield rowJob(arena, "remember", record, keyHeads * tokens, rowValues);
  if (out.rows === 0) return;
  yield { arena, kernel: "attend", record, tiles: tilesPerSplit * splits, work: WORK_FACTOR * work, share: 0 };
  yield rowJob(arena, "mergeParts", record, keyHeads * out.rows, rowValues);
  space.collect(out, arena, place);
}
