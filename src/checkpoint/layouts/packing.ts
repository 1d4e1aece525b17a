// Moving codes between the orders that files have and that of parts.

import { type Allocate, allocateNew, viewAs } from "../containers/stored.ts";

/** Turns a row-major matrix of `columns` entries in a row, each of `entryBytes`. */
export function transposeBytes(
  bytes: Uint8Array,
  columns: number,
  entryBytes: number,
  allocate: Allocate = allocateNew,
): Uint8Array {
  const turned = allocate(bytes.length);
  const type = entryBytes === 4 ? Uint32Array : entryBytes === 2 ? Uint16Array : Uint8Array;
  const [from, to] = [bytes, turned].map((each) => viewAs<Record<number, number>>(type, each));
  const rows = bytes.length / entryBytes / columns;
  // In bands of rows, so that both sides stay in the cache.
  for (let first = 0; first < rows; first += 64) {
    const end = Math.min(rows, first + 64);
    for (let column = 0; column < columns; column++) {
      for (let row = first; row < end; row++) to[column * rows + row] = from[row * columns + column];
    }
  }
  return turned;
}

/** Four 6-bit codes take three bytes, the first in the lowest bits. Each row is padded to that. */
export function sixBitRowBytes(columns: number): number {
  return 3 * Math.ceil(columns / 4);
}

export function packSixBits(codes: Uint8Array, columns: number): Uint8Array {
  const packed = new Uint8Array((codes.length / columns) * sixBitRowBytes(columns));
  for (let start = 0, to = 0; start < codes.length; start += columns) {
    for (let at = start, end = start + columns; at < end; at += 4, to += 3) {
      let bits = 0;
      for (let i = 0; i < 4 && at + i < end; i++) bits |= codes[at + i] << (6 * i);
      packed[to] = bits;
      packed[to + 1] = bits >> 8;
      packed[to + 2] = bits >> 16;
    }
  }
  return packed;
}

export function unpackSixBits(packed: Uint8Array, columns: number, allocate: Allocate = allocateNew): Uint8Array {
  const length = (packed.length / sixBitRowBytes(columns)) * columns;
  // A row's last word may spill into the next, which then writes over it.
  const codes = allocate(length + 3);
  const view = new DataView(codes.buffer, codes.byteOffset, codes.length);
  for (let start = 0, from = 0; start < length; start += columns) {
    for (let at = start; at < start + columns; at += 4, from += 3) {
      const bits = packed[from] | (packed[from + 1] << 8) | (packed[from + 2] << 16);
      view.setUint32(
        at,
        (bits & 0x3f) | ((bits << 2) & 0x3f00) | ((bits << 4) & 0x3f0000) | ((bits << 6) & 0x3f000000),
        true,
      );
    }
  }
  return codes.subarray(0, length);
}
