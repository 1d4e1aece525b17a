import type { Arena } from "./arena.ts";
import type { Frame } from "./frame.ts";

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

  copyIn(): this {
    this.#arena.bytes.set(this.#stretch(), this.address);
    return this;
  }

  copyOut(): void {
    this.#stretch().set(this.#arena.bytes.subarray(this.address, this.address + this.#end - this.#begin));
  }

  #stretch(): Uint8Array {
    return new Uint8Array(this.#array.buffer, this.#array.byteOffset + this.#begin, this.#end - this.#begin);
  }
}
