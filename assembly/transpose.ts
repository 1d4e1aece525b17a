import { TRANSPOSE_ROWS, Transposition } from "./abi";
import { Bf16, Simd } from "./simd";

class Source {
  @inline static four(isBf16: bool, at: usize): v128 {
    return isBf16 ? Bf16.widen(v128.load64_zero(at), 0) : v128.load(at);
  }
}

/** The rows of a tile make one cache line of each row of the result. */
export function transpose(job: Transposition, tile: u32, _scratch: usize): void {
  const valueBytes = job.valueBytes;
  const isBf16 = valueBytes === 2;
  const rowBytes = job.columns * valueBytes;
  const toRowBytes = job.rows * 4;
  const firstRow = tile * TRANSPOSE_ROWS;
  const endRow = min(firstRow + TRANSPOSE_ROWS, job.rows);
  const wholeRows = endRow & ~3;
  const wholeColumns = job.columns & ~3;
  for (let column: u32 = 0; column < wholeColumns; column += 4) {
    let from = job.from + firstRow * rowBytes + column * valueBytes;
    let to = job.to + column * toRowBytes + firstRow * 4;
    for (let row = firstRow; row < wholeRows; row += 4, from += 4 * rowBytes, to += 16) {
      const a = Source.four(isBf16, from);
      const b = Source.four(isBf16, from + rowBytes);
      Simd.storeTransposed(
        to,
        toRowBytes,
        a,
        b,
        Source.four(isBf16, from + 2 * rowBytes),
        Source.four(isBf16, from + 3 * rowBytes),
      );
    }
  }
  for (let row = firstRow; row < endRow; row++) {
    for (let column = row < wholeRows ? wholeColumns : 0; column < job.columns; column++) {
      const value = Source.four(isBf16, job.from + row * rowBytes + column * valueBytes);
      v128.store32_lane(job.to + column * toRowBytes + row * 4, value, 0);
    }
  }
}
