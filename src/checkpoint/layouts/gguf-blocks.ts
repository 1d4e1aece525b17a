// GGUF keeps each block's scales before its elements. In a run of 4-bit codes, byte j holds elements j and j + half the run.

import type { FormatName, Parts } from "../../index.ts";
import { GGUF_BLOCKS } from "../containers/gguf.ts";
import { type Allocate, allocateNew, bytesOf, viewAs } from "../containers/stored.ts";

/** For each quantized type: the format, the bytes of scales in a block, and the bytes in a run of 4-bit codes. */
export const GGUF_FORMATS: Readonly<Record<string, readonly [FormatName, scaleBytes: number, runBytes: number]>> = {
  MXFP4: ["mxfp4", 1, 16],
  NVFP4: ["nvfp4", 4, 8],
  Q8_0: ["q8_0", 2, 0],
};

/** From bytes `a0 b0`, `a1 b1`, `a2 b2`, `a3 b3` (low nibble first) to `a0 a1`, `a2 a3`, `b0 b1`, `b2 b3`, by two swaps. */
function unzip(word: number): number {
  const nibbles = (word ^ (word >>> 4)) & 0x00f000f0;
  const paired = word ^ nibbles ^ (nibbles << 4);
  const bytes = (paired ^ (paired >>> 8)) & 0x0000ff00;
  return paired ^ bytes ^ (bytes << 8);
}

/** Four codes in 16 bits, to the low nibbles of four bytes. */
function spread(half: number): number {
  const bytes = (half | (half << 8)) & 0x00ff00ff;
  return (bytes | (bytes << 4)) & 0x0f0f0f0f;
}

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

// Each of these takes one field of every block. Short loops within a block would run at half the speed.

function gatherBytes(blocks: Uint8Array, first: number, blockBytes: number, to: Uint8Array, stride: number): void {
  for (let at = first, place = first; at < blocks.length; at += blockBytes, place += stride) to[place] = blocks[at];
}

function gatherWords(from: DataView, first: number, blockBytes: number, words: Int32Array): void {
  for (let at = first, word = 0; word < words.length; at += blockBytes, word += 8) {
    for (let i = 0; i < 8; i += 2) {
      words[word + i] = from.getInt32(at + 4 * i, true);
      words[word + i + 1] = from.getInt32(at + 4 * i + 4, true);
    }
  }
}

function unzipColumn(
  from: DataView,
  first: number,
  blockBytes: number,
  words: Int32Array,
  low: number,
  gap: number,
  stride: number,
): void {
  for (
    let at = first | 0, word = low | 0;
    word < words.length;
    at = (at + blockBytes) | 0, word = (word + stride) | 0
  ) {
    const a = unzip(from.getInt32(at, true));
    const b = unzip(from.getInt32(at + 4, true));
    words[word] = (a & 0xffff) | (b << 16);
    words[(word + gap) | 0] = (a >>> 16) | (b & -0x10000);
  }
}

export function splitBlocks(
  dtype: string,
  blocks: Uint8Array,
  allocate: Allocate = allocateNew,
): Pick<Parts, "elements" | "scales"> {
  const [, scaleBytes, runBytes] = GGUF_FORMATS[dtype];
  const blockBytes = GGUF_BLOCKS[dtype][1];
  const count = blocks.length / blockBytes;
  const scales = allocate(count * scaleBytes);
  const elements = allocate(count * (blockBytes - scaleBytes));
  const [from, words] = [viewOf(blocks), viewAs(Int32Array, elements)];
  const codeBytes = blockBytes - scaleBytes;
  for (let byte = 0; byte < scaleBytes; byte++) gatherBytes(blocks, byte, blockBytes, scales, scaleBytes);
  if (runBytes === 0) gatherWords(from, scaleBytes, blockBytes, words);
  // Eight bytes give a word of the run's first half, and one of its second.
  for (let at = 0; runBytes > 0 && at < codeBytes; at += 8) {
    const word = (at - (at % runBytes)) / 4 + (at % runBytes) / 8;
    unzipColumn(from, scaleBytes + at, blockBytes, words, word, runBytes / 8, codeBytes / 4);
  }
  return { elements, scales: dtype === "Q8_0" ? viewAs(Uint16Array, scales) : scales };
}

export function joinBlocks(dtype: string, parts: Parts): Uint8Array {
  const [, scaleBytes, runBytes] = GGUF_FORMATS[dtype];
  const blockBytes = GGUF_BLOCKS[dtype][1];
  const scales = bytesOf(parts.scales as Uint8Array);
  const from = viewOf(bytesOf(parts.elements));
  const blocks = new Uint8Array((scales.length / scaleBytes) * blockBytes);
  const to = viewOf(blocks);
  const halfRun = runBytes / 2;
  for (let at = 0, scale = 0, code = 0; at < blocks.length; ) {
    const end = at + blockBytes;
    for (let i = 0; i < scaleBytes; i++) blocks[at++] = scales[scale++];
    if (runBytes === 0) for (; at < end; at += 4, code += 4) to.setInt32(at, from.getInt32(code, true), true);
    for (; at < end; code += halfRun) {
      for (let i = 0; i < halfRun; i += 2, at += 4, code += 2)
        to.setInt32(at, spread(from.getUint16(code, true)) | (spread(from.getUint16(code + halfRun, true)) << 4), true);
    }
  }
  return blocks;
}
