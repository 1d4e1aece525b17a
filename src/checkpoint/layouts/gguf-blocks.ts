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

/** The low nibbles of four bytes, side by side in 16 bits. */
function squeeze(word: number): number {
  const nibbles = word & 0x0f0f0f0f;
  const bytes = (nibbles | (nibbles >>> 4)) & 0x00ff00ff;
  return (bytes | (bytes >>> 8)) & 0xffff;
}

/** The reverse. */
function spread(half: number): number {
  const bytes = (half | (half << 8)) & 0x00ff00ff;
  return (bytes | (bytes << 4)) & 0x0f0f0f0f;
}

const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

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
  const from = viewOf(blocks);
  const words = viewAs(Int32Array, elements);
  const halfRun = runBytes / 8;
  for (let at = 0, scale = 0, word = 0; at < blocks.length; ) {
    const end = at + blockBytes;
    for (let i = 0; i < scaleBytes; i++) scales[scale++] = blocks[at++];
    if (runBytes === 0) for (; at < end; at += 4) words[word++] = from.getInt32(at, true);
    for (; at < end; word += halfRun) {
      for (let i = 0; i < halfRun; i++, at += 8, word++) {
        const a = from.getInt32(at, true);
        const b = from.getInt32(at + 4, true);
        words[word] = squeeze(a) | (squeeze(b) << 16);
        words[word + halfRun] = squeeze(a >>> 4) | (squeeze(b >>> 4) << 16);
      }
    }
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
