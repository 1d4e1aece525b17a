// Queries against the cache, a page at a time, with the softmax kept relative to the largest score so far.
//
// Quickly decoded codes are too small by a gain of up to 2^120. What they are multiplied by is lifted by its square root,
// and so are the sums afterwards, which keeps both far from the ends of the range.

import { clear, copy, Simd } from "../simd";
import { Attention, PAGE_POSITIONS, PART_TAIL_BYTES, QUERY_ROWS } from "./abi";
import { addPageProducts, ROW_BYTES } from "./page-products";
import { Pages } from "./pages";
import { addScaled, scale, Vectors } from "./vectors";

// Scratch memory holds the queries, then their parts of the softmax, then the scores of four of them.
const TO_PARTS: u32 = QUERY_ROWS * ROW_BYTES;
const TO_SCORES: u32 = 2 * TO_PARTS;
const SCORE_BYTES: u32 = PAGE_POSITIONS * 4;
const LANES = memory.data<i32>([0, 1, 2, 3], 16);

class Queries {
  /** Of one KV head. */
  @inline static count(job: Attention): u32 {
    return (job.tokens - job.firstQuery) * job.group;
  }

  /** The last position that a row sees. */
  @inline static position(job: Attention, row: u32): u32 {
    return job.position + job.firstQuery + row / job.group;
  }

  @inline static firstSeen(job: Attention, position: u32): u32 {
    return position - min(position, job.window - 1);
  }

  @inline static lift(job: Attention): f32 {
    return sqrt(job.codec.quickGain);
  }

  @inline static partBytes(job: Attention): u32 {
    return job.headSize * 4 + PART_TAIL_BYTES;
  }

  @inline static part(job: Attention, head: u32, row: u32, split: u32): usize {
    return job.parts + ((head * Queries.count(job) + row) * job.splits + split) * Queries.partBytes(job);
  }
}

/** Sets to `filler` the scores of a page that are not in slots `first` to `last`, which may lie outside it. */
function hide(scores: usize, first: i32, last: i32, filler: f32): void {
  for (let slot = 0; slot < PAGE_POSITIONS; slot += 4, scores += 16) {
    const slots = i32x4.add(v128.load(LANES), i32x4.splat(slot));
    const isHidden = v128.or(i32x4.lt_s(slots, i32x4.splat(first)), i32x4.gt_s(slots, i32x4.splat(last)));
    v128.store(scores, v128.bitselect(f32x4.splat(filler), v128.load(scores), isHidden));
  }
}

/** Turns one row's sums with a page's keys into the factors of its values, and brings the row's `part` up to date. */
function weighPage(scores: usize, scales: usize, first: i32, last: i32, part: usize, width: u32, lift: f32): void {
  const isPartial = first > 0 || last < PAGE_POSITIONS - 1;
  const lifts = f32x4.splat(lift);
  const tail = part + width * 4;
  for (let at: u32 = 0; at !== SCORE_BYTES; at += 16) {
    v128.store(scores + at, f32x4.mul(f32x4.mul(v128.load(scores + at), lifts), v128.load(scales + at)));
  }
  if (isPartial) hide(scores, first, last, f32.NEGATIVE_INFINITY);
  const before = v128.load(tail, 16);
  let largest = before;
  for (let at: u32 = 0; at !== SCORE_BYTES; at += 16) largest = f32x4.pmax(largest, v128.load(scores + at));
  if (v128.any_true(f32x4.gt(largest, before))) {
    largest = Vectors.maxOfLanes(largest);
    scale(part, part, width + 4, f32x4.extract_lane(Vectors.exp(f32x4.sub(before, largest)), 0));
    v128.store(tail, largest, 16);
  }
  let total = v128.load(tail);
  for (let at: u32 = 0; at !== SCORE_BYTES; at += 16) {
    const weights = Vectors.exp(f32x4.sub(v128.load(scores + at), largest));
    total = f32x4.add(total, weights);
    v128.store(scores + at, f32x4.mul(weights, f32x4.mul(v128.load(scales + at, SCORE_BYTES), lifts)));
  }
  v128.store(tail, total);
  // An unused slot's scale may be anything.
  if (isPartial) hide(scores, first, last, 0);
}

/** Up to four rows from `firstRow` on, whose queries are at `queries`. */
function attendToPage(
  job: Attention,
  head: u32,
  page: u32,
  firstRow: u32,
  rows: u32,
  queries: usize,
  scores: usize,
): void {
  const start = page * PAGE_POSITIONS;
  const lastPosition = Queries.position(job, firstRow + rows - 1);
  if (start > lastPosition || start + PAGE_POSITIONS <= Queries.firstSeen(job, Queries.position(job, firstRow))) return;
  const keys = Pages.address(job, head, page);
  const values = keys + Pages.halfBytes(job);
  const width = Pages.width(job);
  for (let row: u32 = 0; row < rows; row++) clear(scores + row * ROW_BYTES, SCORE_BYTES);
  addPageProducts(job.codec, rows, queries, job.headSize, keys, PAGE_POSITIONS, scores);
  for (let row: u32 = 0; row < rows; row++) {
    const position = Queries.position(job, firstRow + row);
    weighPage(
      scores + row * ROW_BYTES,
      values + Pages.halfBytes(job),
      Queries.firstSeen(job, position) - start,
      position - start,
      queries + TO_PARTS + row * ROW_BYTES,
      width,
      Queries.lift(job),
    );
  }
  const slots = min<u32>(PAGE_POSITIONS, lastPosition + 1 - start);
  addPageProducts(job.codec, rows, scores, slots, values, width, queries + TO_PARTS);
}

/** A tile is one split, for some rows of one KV head. The last rows, which see the most, come first. */
export function attend(job: Attention, tile: u32, scratch: usize): void {
  const head = tile % job.keyHeads;
  const split = (tile / job.keyHeads) % job.splits;
  const firstRow = ((Queries.count(job) - 1) / QUERY_ROWS - tile / job.keyHeads / job.splits) * QUERY_ROWS;
  const rows = min<u32>(QUERY_ROWS, Queries.count(job) - firstRow);
  const headBytes = job.headSize * 4;
  const widthBytes = Pages.width(job) * 4;
  for (let row: u32 = 0; row < rows; row++) {
    const token = job.firstQuery + (firstRow + row) / job.group;
    const query =
      job.queries + token * job.queryRowBytes + (head * job.group + ((firstRow + row) % job.group)) * headBytes;
    scale(scratch + row * ROW_BYTES, query, job.headSize, Queries.lift(job) / sqrt(<f32>job.headSize));
    const part = scratch + TO_PARTS + row * ROW_BYTES;
    clear(part, widthBytes + 16);
    v128.store(part + widthBytes, f32x4.splat(-f32.MAX_VALUE), 16);
  }
  const firstPage = job.firstPage + split * job.splitPages;
  for (let page = firstPage; page < firstPage + job.splitPages; page++) {
    for (let row: u32 = 0; row < rows; row += 4) {
      attendToPage(job, head, page, firstRow + row, min(4, rows - row), scratch + row * ROW_BYTES, scratch + TO_SCORES);
    }
  }
  for (let row: u32 = 0; row < rows; row++) {
    const part = scratch + TO_PARTS + row * ROW_BYTES;
    const to = Queries.part(job, head, firstRow + row, split);
    copy(to, part, headBytes);
    copy(to + headBytes, part + widthBytes, PART_TAIL_BYTES);
  }
}

function mergeRow(job: Attention, head: u32, row: u32): void {
  const headBytes = job.headSize * 4;
  const queryHead = head * job.group + (row % job.group);
  const out = job.out + ((row / job.group) * job.keyHeads * job.group + queryHead) * headBytes;
  const first = Queries.part(job, head, row, 0);
  const end = Queries.part(job, head, row, job.splits);
  const sink = job.sinks !== 0 ? v128.load32_splat(job.sinks + queryHead * 4) : Vectors.minusInfinity();
  let largest = sink;
  for (let part = first; part !== end; part += Queries.partBytes(job)) {
    largest = f32x4.pmax(largest, v128.load(part + headBytes, 16));
  }
  let total = f32x4.extract_lane(Vectors.exp(f32x4.sub(sink, largest)), 0);
  clear(out, headBytes);
  for (let part = first; part !== end; part += Queries.partBytes(job)) {
    const share = f32x4.extract_lane(Vectors.exp(f32x4.sub(v128.load(part + headBytes, 16), largest)), 0);
    total += share * Simd.sumOfFloats(v128.load(part + headBytes));
    addScaled(out, part, job.headSize, share);
  }
  scale(out, out, job.headSize, Queries.lift(job) / total);
}

/** Joins the parts of each softmax, with its sink, into `out`. */
export function mergeParts(job: Attention, tile: u32, _scratch: usize): void {
  const count = Queries.count(job);
  const tileRows = job.tileRows * job.group;
  for (let index = tile * tileRows; index < min((tile + 1) * tileRows, job.keyHeads * count); index++) {
    mergeRow(job, index / count, index % count);
  }
}
