import type { Architecture } from "../checkpoint/models/architecture.ts";
import type { Element } from "../formats/elements.ts";
import { PAGE_POSITIONS } from "../runtime/generated.ts";
import type { Allocation, Runtime } from "../runtime/runtime.ts";

export const KV_CACHE_FORMATS = ["f16", "f32", "bf16", "fp8-e4m3", "fp8-e5m2"] as const;
export type KvCacheFormat = (typeof KV_CACHE_FORMATS)[number];

/** Growing copies the cache, so it grows by at least this factor. */
const GROWTH = 1.25;

/** One head's page (see assembly/llm/pages.ts). */
export function pageBytesOf({ headSize }: Architecture, { bits }: Element): number {
  const width = PAGE_POSITIONS * Math.ceil(headSize / PAGE_POSITIONS);
  return 2 * PAGE_POSITIONS * ((width * bits) / 8 + 4);
}

/** A layer's KV heads, one after another. */
export interface LayerCache {
  readonly allocation: Allocation;
  readonly headBytes: number;
}

/** The keys and values of one sequence. */
export class KvCache {
  /** Those that it holds. */
  readonly tokens: number[] = [];
  /** Of the last call that took it. */
  promptTokens = 0;
  readonly layers: LayerCache[] = [];
  readonly element: Element;
  readonly #runtime: Runtime;
  readonly #model: Architecture;

  constructor(runtime: Runtime, model: Architecture, element: Element) {
    this.#runtime = runtime;
    this.#model = model;
    this.element = element;
  }

  /** How many of these tokens it holds already. */
  sharedLength(tokens: readonly number[]): number {
    const most = Math.min(tokens.length, this.tokens.length);
    let length = 0;
    while (length < most && tokens[length] === this.tokens[length]) length++;
    return length;
  }

  /** Makes room for so many positions. If that fails, what it holds is unharmed. */
  reserve(positions: number): void {
    const pageBytes = pageBytesOf(this.#model, this.element);
    const pages = Math.ceil(positions / PAGE_POSITIONS);
    for (let layer = 0; layer < this.#model.layers; layer++) {
      const oldPages = (this.layers[layer]?.headBytes ?? 0) / pageBytes;
      if (oldPages < pages) this.#move(layer, pageBytes * Math.max(pages, Math.floor(GROWTH * oldPages)));
    }
  }

  /** Leaves memory that a lost worker may still write to. */
  relocate(): void {
    for (const [layer, { headBytes }] of this.layers.entries()) this.#move(layer, headBytes);
  }

  free(): void {
    for (const { allocation } of this.layers.splice(0)) this.#runtime.free(allocation);
    this.tokens.length = 0;
  }

  #move(layer: number, headBytes: number): void {
    const { arenas } = this.#runtime;
    const { keyHeads } = this.#model;
    const old = this.layers[layer];
    const allocation = this.#runtime.allocate(keyHeads * headBytes, this);
    this.layers[layer] = { allocation, headBytes };
    if (!old) return;
    for (let head = 0; head < keyHeads; head++) {
      const from = old.allocation.address + head * old.headBytes;
      const pages = arenas[old.allocation.arena].bytes.subarray(from, from + old.headBytes);
      arenas[allocation.arena].bytes.set(pages, allocation.address + head * headBytes);
    }
    this.#runtime.free(old.allocation);
  }
}
