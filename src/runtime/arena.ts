import type { Element } from "../formats/elements.ts";
import { CODECS_END, codecAddress, storeCodec } from "./codecs.ts";
import { FreeList } from "./free-list.ts";
import { SCRATCH_BYTES } from "./generated.ts";
import { tellCollector } from "./host.ts";

export const PAGE = 65536;
const FIRST_SCRATCH = Math.ceil(CODECS_END / PAGE) * PAGE;
const ALIGNMENT = 64;
const STACK_BYTES = 16 * PAGE;
/** Kernels read a little past the ends of their inputs, so this much always follows the last allocation. */
const OVERRUN = PAGE;

/** Tensors leave this share of an arena free, for the working memory of calls. */
const HEADROOM = 1 / 8;

export function align(bytes: number): number {
  return Math.ceil(bytes / ALIGNMENT) * ALIGNMENT;
}

/** One wasm32 memory: static data, codecs, each thread's scratch, a stack for small calls, then the heap. */
export class Arena {
  readonly index: number;
  readonly memory: WebAssembly.Memory;
  /** These views are replaced when the memory grows, which any allocation may cause. */
  bytes!: Uint8Array;
  words!: Uint32Array;
  floats!: Float32Array;
  doubles!: Float64Array;
  growths = 0;
  stackTop: number;
  stackEnd: number;
  readonly capacity: number;
  readonly #isShared: boolean;
  readonly #heap: FreeList;
  /** The size of each allocation that may be reused, by address. */
  readonly #lent = new Map<number, number>();
  readonly #codecs = new Set<Element>();

  /** Throws if the host refuses. `capacity` is whole pages, and at least `Arena.overhead(places)`. */
  constructor(index: number, places: number, capacity: number, shared: boolean) {
    this.index = index;
    this.stackTop = this.scratch(places);
    this.stackEnd = this.stackTop + STACK_BYTES;
    this.capacity = capacity;
    this.#isShared = shared;
    this.#heap = new FreeList(this.stackEnd, capacity - OVERRUN);
    this.memory = new WebAssembly.Memory({ initial: Arena.overhead(places) / PAGE, maximum: capacity / PAGE, shared });
    this.#view();
  }

  /** The bytes that are not heap, with scratch memory for so many threads. */
  static overhead(places: number): number {
    return FIRST_SCRATCH + places * SCRATCH_BYTES + STACK_BYTES + OVERRUN;
  }

  /** The largest tensor that fits in an arena. */
  static room(places: number, capacity: number): number {
    return capacity * (1 - HEADROOM) - Arena.overhead(places);
  }

  get headroom(): number {
    return this.capacity * HEADROOM;
  }

  /** What a call's slabs may take. An async call and another may both be under way, and need more than slabs. */
  get slabBytes(): number {
    return this.headroom / 4;
  }

  scratch(thread: number): number {
    return FIRST_SCRATCH + thread * SCRATCH_BYTES;
  }

  /** The address of a type's `Codec` record, which is written when it is first needed. */
  codec(element: Element): number {
    if (!this.#codecs.has(element)) storeCodec(this, element);
    this.#codecs.add(element);
    return codecAddress(element);
  }

  /** Returns undefined if there is no room that leaves `headroom` bytes at the top. `bytes` is a result of `align`. */
  allocate(bytes: number, headroom = 0): number | undefined {
    const address = this.#heap.take(bytes, this.capacity - headroom);
    if (address === undefined) return undefined;
    this.#lent.set(address, bytes);
    if (this.#growTo(address + bytes + OVERRUN)) return address;
    this.free(address);
    return undefined;
  }

  free(address: number): void {
    const bytes = this.#lent.get(address);
    if (bytes !== undefined) this.#heap.give(address, bytes);
    this.#lent.delete(address);
  }

  /** A worker given up for dead may yet finish its tile. So nothing that is now in use is ever used again. */
  quarantine(): void {
    this.#lent.clear();
    this.stackEnd = 0;
  }

  #growTo(end: number): boolean {
    const size = this.bytes.length;
    if (end <= size) return true;
    // Growing is slow, and pages cost nothing until they are touched: ask for more than is needed, if the host allows.
    for (const target of [Math.min(this.capacity, end + size / 4 + 256 * PAGE), end]) {
      try {
        this.memory.grow(Math.ceil((target - size) / PAGE));
      } catch {
        continue;
      }
      this.growths++;
      this.#view();
      if (this.#isShared) tellCollector(this.bytes.length - size);
      return true;
    }
    return false;
  }

  #view(): void {
    const { buffer } = this.memory;
    this.bytes = new Uint8Array(buffer);
    this.words = new Uint32Array(buffer);
    this.floats = new Float32Array(buffer);
    this.doubles = new Float64Array(buffer);
  }
}

export class OutOfMemory extends RangeError {
  constructor(bytes: number, purpose: string) {
    super(`out of memory: could not get ${bytes} bytes for ${purpose}`);
  }
}
