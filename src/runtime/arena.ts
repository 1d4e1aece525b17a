import type { Element } from "../formats/elements.ts";
import { CODECS_END, codecAddress, storeCodec } from "./codecs.ts";
import { FreeList } from "./free-list.ts";
import { SCRATCH_BYTES } from "./generated.ts";

const PAGE = 65536;
const ALIGNMENT = 64;
const STACK_BYTES = 16 * PAGE;
/** Kernels read a little past the ends of their inputs, so this much always follows the last allocation. */
const OVERRUN = PAGE;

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
  readonly stackEnd: number;
  readonly #capacity: number;
  readonly #heap: FreeList;
  readonly #codecs = new Set<Element>();

  constructor(index: number, threads: number, capacity: number) {
    this.index = index;
    this.stackTop = this.scratch(threads);
    this.stackEnd = this.stackTop + STACK_BYTES;
    this.#capacity = capacity;
    this.#heap = new FreeList(this.stackEnd, capacity - OVERRUN);
    const initial = Math.ceil((this.stackEnd + OVERRUN) / PAGE);
    this.memory = new WebAssembly.Memory({ initial, maximum: capacity / PAGE, shared: threads > 1 });
    this.#view();
  }

  scratch(thread: number): number {
    return Math.ceil(CODECS_END / PAGE) * PAGE + thread * SCRATCH_BYTES;
  }

  /** The address of a type's `Codec` record, which is written when it is first needed. */
  codec(element: Element): number {
    if (!this.#codecs.has(element)) storeCodec(this, element);
    this.#codecs.add(element);
    return codecAddress(element);
  }

  /** Returns undefined if there is no room that leaves `headroom` bytes at the top. `bytes` is a result of `align`. */
  allocate(bytes: number, headroom = 0): number | undefined {
    const address = this.#heap.take(bytes, this.#capacity - headroom);
    if (address === undefined || this.#growTo(address + bytes + OVERRUN)) return address;
    this.free(address, bytes);
    return undefined;
  }

  free(address: number, bytes: number): void {
    this.#heap.give(address, bytes);
  }

  #growTo(end: number): boolean {
    const size = this.bytes.length;
    if (end <= size) return true;
    // Growing is slow, and pages cost nothing until they are touched: ask for more than is needed, if the host allows.
    for (const target of [Math.min(this.#capacity, end + size / 4 + 256 * PAGE), end]) {
      try {
        this.memory.grow(Math.ceil((target - size) / PAGE));
      } catch {
        continue;
      }
      this.growths++;
      this.#view();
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

export function outOfMemory(bytes: number, purpose: string): RangeError {
  return new RangeError(`out of memory: could not get ${bytes} bytes for ${purpose}`);
}
