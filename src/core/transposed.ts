import type { Frame } from "../runtime/frame.ts";
import { BLOCK, TRANSPOSE_ROWS, writeRows, writeTransposition } from "../runtime/generated.ts";
import { inPieces, type Steps, VALUE_WORK } from "../runtime/steps.ts";
import { Window } from "../runtime/window.ts";
import type { Values } from "./arguments.ts";

/** Of a strip in binary32. A matrix that is one strip is copied in one piece, and once for all passes. */
const STRIP_BYTES = 2 ** 25;

/** A caller's matrix, whose columns are brought into an arena as rows, a strip of them at a time. */
export class Transposed {
  /** The columns in a strip. */
  readonly width: number;
  readonly #frame: Frame;
  readonly #values: Values;
  readonly #rows: number;
  readonly #columns: number;
  readonly #window: Window;
  readonly #turned: number;
  #staged: number | undefined;

  constructor(frame: Frame, values: Values, rows: number) {
    this.#frame = frame;
    this.#values = values;
    this.#rows = rows;
    this.#columns = values.length / rows;
    const mostBytes = Math.min(STRIP_BYTES, frame.arena.slabBytes / 2);
    const fitting = Math.ceil(mostBytes / 4 / rows);
    // Rows of a strip are copied quickly only if they are aligned as in the caller's array.
    this.width = this.#columns <= fitting ? this.#columns : fitting - (fitting > 4 ? fitting % 4 : 0);
    this.#window = new Window(frame, values, rows * this.width * values.BYTES_PER_ELEMENT);
    this.#turned = frame.reserve(4 * rows * this.width);
  }

  /** Returns the address of a `Rows` record in which the strip from column `first` on can be read. */
  *stage(first: number): Steps<number> {
    if (this.#staged !== first) yield* this.#turn(first, Math.min(this.width, this.#columns - first));
    this.#staged = first;
    const rowBytes = 4 * this.#rows;
    return this.#frame.put(writeRows, { origin: this.#turned - first * rowBytes, rowBytes, blockBytes: 4 * BLOCK });
  }

  *#turn(first: number, width: number): Steps {
    const { arena } = this.#frame;
    const { buffer, byteOffset, BYTES_PER_ELEMENT: valueBytes } = this.#values;
    const [rows, rowBytes] = [this.#rows, width * valueBytes];
    const from = this.#window.moveTo(first * valueBytes, first * valueBytes + rows * rowBytes).address;
    if (width === this.#columns) yield* this.#window.fill();
    else
      yield* inPieces(rows, 2 ** 12, (begin, end) => {
        for (let row = begin; row < end; row++) {
          const start = byteOffset + (row * this.#columns + first) * valueBytes;
          arena.bytes.set(new Uint8Array(buffer, start, rowBytes), from + row * rowBytes);
        }
      });
    const record = this.#frame.put(writeTransposition, { from, to: this.#turned, rows, columns: width, valueBytes });
    const tiles = Math.ceil(rows / TRANSPOSE_ROWS);
    yield { arena, kernel: "transpose", record, tiles, work: rows * width * VALUE_WORK, share: 0 };
  }
}
