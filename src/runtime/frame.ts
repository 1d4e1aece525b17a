import { type Arena, align, OutOfMemory } from "./arena.ts";
import type { Steps } from "./steps.ts";

/** A function from generated.ts that stores one of the kernels' records. */
export interface RecordWriter<Fields> {
  (views: Arena, at: number, record: Fields): void;
  readonly bytes: number;
}

/** The temporary memory of one call. */
export class Frame {
  readonly arena: Arena;
  /** Is told of each record that is stored. */
  onPut: ((address: number, bytes: number) => void) | undefined;
  readonly #stackBase: number;
  readonly #onHeap: number[] = [];
  #inner: Frame | undefined;

  /** It must be cleared before any frame of that arena that is older. */
  constructor(arena: Arena) {
    this.arena = arena;
    this.#stackBase = arena.stackTop;
  }

  /** The steps that `use` makes with a frame. All that they reserved is freed, however they end. */
  static *with<Result>(arena: Arena, use: (frame: Frame) => Steps<Result>): Steps<Result> {
    const frame = new Frame(arena);
    try {
      return yield* use(frame);
    } finally {
      frame.clear();
    }
  }

  /** An inner frame, which lasts until the next one is begun or this one ends. Reserve nothing here meanwhile. */
  nextInner(): Frame {
    this.#inner?.clear();
    this.#inner = new Frame(this.arena);
    return this.#inner;
  }

  reserve(size: number, purpose = "a call's working memory"): number {
    const { arena } = this;
    const bytes = align(size);
    if (arena.stackTop + bytes <= arena.stackEnd) {
      arena.stackTop += bytes;
      return arena.stackTop - bytes;
    }
    const address = arena.allocate(bytes);
    if (address === undefined)
      throw new OutOfMemory(
        bytes,
        `${purpose}. Only an eighth of memoryBytes, ${arena.headroom}, is set aside for calls`,
      );
    this.#onHeap.push(address);
    return address;
  }

  /** Stores a record, and returns its address. */
  put<Fields>(write: RecordWriter<Fields>, record: Fields): number {
    const address = this.reserve(write.bytes);
    write(this.arena, address / 4, record);
    this.onPut?.(address, write.bytes);
    return address;
  }

  /** The same for a list of u32. */
  putWords(words: readonly number[]): number {
    const address = this.reserve(4 * words.length);
    for (let index = 0; index < words.length; index++) this.arena.words[address / 4 + index] = words[index];
    this.onPut?.(address, 4 * words.length);
    return address;
  }

  get isAllOnStack(): boolean {
    return this.#onHeap.length === 0;
  }

  /** Frees all that it holds. It may be used again. */
  clear(): void {
    this.#inner?.clear();
    this.#inner = undefined;
    this.arena.stackTop = this.#stackBase;
    for (const address of this.#onHeap) this.arena.free(address);
    if (this.#onHeap.length > 0) this.#onHeap.length = 0;
  }
}
