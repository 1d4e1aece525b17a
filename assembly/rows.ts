// Between row-major data as callers hold it and runs of whole blocks. Blocks are numbered row by row.

import { BLOCK, Rows } from "./abi";
import { Bf16, copy } from "./simd";

const F32_BLOCK_BYTES: u32 = BLOCK * 4;

function move(intoRows: bool, rows: Rows, first: u32, count: u32, blocks: usize): void {
  const blockBytes = rows.blockBytes;
  const perRow = (rows.rowBytes + blockBytes - 1) / blockBytes;
  let row = first / perRow;
  for (let skipped = first % perRow; count > 0; skipped = 0, row++) {
    const run = min(count, perRow - skipped);
    const bytes = min(run * blockBytes, rows.rowBytes - skipped * blockBytes);
    const at = rows.origin + row * rows.rowBytes + skipped * blockBytes;
    if (intoRows) {
      copy(at, blocks, bytes);
    } else {
      copy(blocks, at, bytes);
      for (let padding = bytes; padding < run * blockBytes; padding += 16) v128.store(blocks + padding, i32x4.splat(0));
    }
    blocks += run * blockBytes;
    count -= run;
  }
}

/** The blocks where they lie, if they need no padding, or else 0. */
function inPlace(rows: Rows, first: u32): usize {
  return rows.rowBytes % rows.blockBytes === 0 ? rows.origin + first * rows.blockBytes : 0;
}

/** The address of `count` blocks, padded with zeros. They are put in `buffer` if need be, with up to 15 bytes after. */
export function readBlocks(rows: Rows, first: u32, count: u32, buffer: usize): usize {
  const at = inPlace(rows, first);
  if (at !== 0) return at;
  const perRow = rows.rowBytes / rows.blockBytes + 1;
  const row = first / perRow;
  const skipped = first - row * perRow;
  if (skipped + count < perRow) return rows.origin + row * rows.rowBytes + skipped * rows.blockBytes;
  move(false, rows, first, count, buffer);
  return buffer;
}

/** Writes `count` blocks, less their padding. */
export function writeBlocks(rows: Rows, first: u32, count: u32, blocks: usize): void {
  const at = inPlace(rows, first);
  if (at === 0) move(true, rows, first, count, blocks);
  else if (at !== blocks) copy(at, blocks, count * rows.blockBytes);
}

/** `readBlocks` for values, which come out as binary32. */
export function readValues(rows: Rows, first: u32, count: u32, buffer: usize): usize {
  const blocks = readBlocks(rows, first, count, buffer);
  if (rows.blockBytes === F32_BLOCK_BYTES) return blocks;
  // Backwards, as the BF16 values may be in `buffer` too.
  for (let left = count * BLOCK; left > 0; ) {
    left -= 8;
    const values = v128.load(blocks + left * 2);
    v128.store(buffer + left * 4, Bf16.widen(values, 0));
    v128.store(buffer + left * 4, Bf16.widen(values, 1), 16);
  }
  return buffer;
}

/** Where to put blocks for `writeBlocks`: their final place if possible, or else `buffer`. */
export function placeForBlocks(rows: Rows, first: u32, buffer: usize): usize {
  const at = inPlace(rows, first);
  return at !== 0 ? at : buffer;
}

/** The same for `writeValues`. */
export function placeForValues(rows: Rows, first: u32, buffer: usize): usize {
  return rows.blockBytes === F32_BLOCK_BYTES ? placeForBlocks(rows, first, buffer) : buffer;
}

/** `writeBlocks` for binary32 values, which it may overwrite. */
export function writeValues(rows: Rows, first: u32, count: u32, values: usize): void {
  if (rows.blockBytes !== F32_BLOCK_BYTES) {
    for (let done: u32 = 0; done < count * BLOCK; done += 8) {
      v128.store(values + done * 2, Bf16.narrow(v128.load(values + done * 4), v128.load(values + done * 4, 16)));
    }
  }
  writeBlocks(rows, first, count, values);
}
