import { type Arena, align, outOfMemory } from "./arena.ts";

/** A function from generated.ts that stores one of the kernels' records. */
export interface RecordWriter<Fields> {
  (views: Arena, at: number, record: Fields): void;
  readonly bytes: number;
}

/** The temporary memory of one call. */
export class Frame {
  readonly arena: Arena;
  readonly #stackBase: number;
  readonly #onHeap: [address: number, bytes: number][] = [];

  private constructor(arena: Arena) {
    this.arena = arena;
    this.#stackBase = arena.stackTop;
  }

  /** Runs `use` with a frame, and frees all that it reserved. */
  static with<Result>(arena: Arena, use: (frame: Frame) => Result): Result {
    const frame = new Frame(arena);
    try {
      return use(frame);
    } finally {
      arena.stackTop = frame.#stackBase;
      for (const [address, bytes] of frame.#onHeap) arena.free(address, bytes);
    }
  }

  reserve(size: number): number {
    const { arena } = this;
    const bytes = align(size);
    if (arena.stackTop + bytes <= arena.stackEnd) {
      arena.stackTop += bytes;
      return arena.stackTop - bytes;
    }
    const address = arena.allocate(bytes);
    if (address === undefined) throw outOfMemory(bytes, "a call's working memory");
    this.#onHeap.push([address, bytes]);
    return address;
  }

  /** Stores a record, and returns its address. */
  put<Fields>(write: RecordWriter<Fields>, record: Fields): number {
    const address = this.reserve(write.bytes);
    write(this.arena, address / 4, record);
    return address;
  }
}
