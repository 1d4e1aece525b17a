import type { Arena } from "./arena.ts";
import type { Frame } from "./frame.ts";
import { inPieces, type Steps } from "./steps.ts";

/** Kernels cannot see a caller's array. A window holds one stretch of it at a time in an arena. */
export class Window {
  readonly #arena: Arena;
  readonly #array: ArrayBufferView;
  readonly #buffer: number;
  #begin = 0;
  #end = 0;
  /** Where the stretch lies. */
  address = 0;

  /** `bytes` is the length of the longest stretch. */
  constructor(frame: Frame, array: ArrayBufferView, bytes: number) {
    this.#arena = frame.arena;
    this.#array = array;
    this.#buffer = frame.reserve(bytes + 8);
  }

  /** Selects bytes `begin` to `end` of the array. */
  moveTo(begin: number, end: number): this {
    this.#begin = begin;
    this.#end = end;
    // V8 copies to and from shared memory a byte at a time unless both sides are aligned alike.
    this.address = this.#buffer + ((this.#array.byteOffset + begin) % 8);
    return this;
  }

  get length(): number {
    return this.#end - this.#begin;
  }

  /** Copies the stretch, or a part of it. */
  copyIn(begin = 0, end: number = this.length): void {
    this.#arena.bytes.set(this.#part(begin, end), this.address + begin);
  }

  copyOut(begin = 0, end: number = this.length): void {
    this.#part(begin, end).set(this.#arena.bytes.subarray(this.address + begin, this.address + end));
  }

  /** `copyIn`, for a stretch that may be long. */
  fill(): Steps {
    return inPieces(this.length, 1, (begin, end) => this.copyIn(begin, end));
  }

  drain(): Steps {
    return inPieces(this.length, 1, (begin, end) => this.copyOut(begin, end));
  }

  #part(begin: number, end: number): Uint8Array {
    return new Uint8Array(this.#array.buffer, this.#array.byteOffset + this.#begin + begin, end - begin);
  }
}
