import { Arena, outOfMemory } from "./arena.ts";
import type { Simd } from "./binaries.ts";
import { Pool } from "./pool.ts";
import { multipliesSubnormalsQuickly, TUNINGS, type Tuning } from "./tuning.ts";

/** Memory that holds a tensor. */
export interface Allocation {
  /** An index, so that a tensor that outlives its engine does not keep the memory alive. */
  readonly arena: number;
  readonly address: number;
  readonly bytes: number;
}

export interface RuntimeSettings {
  readonly simd: Simd;
  readonly module: WebAssembly.Module;
  /** The most threads there may be. Memories are shared if this is above one, and `module` must agree. */
  readonly threads: number;
  readonly arenaBytes: number;
}

/** Just under wasm32's 4 GiB, which is more than some hosts allow a typed array to cover. */
export const ARENA_BYTES: number = 2 ** 32 - 65536;
/** Tensors leave this share of each arena free, for the working memory of calls. */
const HEADROOM = 1 / 8;

const abandoned = new FinalizationRegistry<Pool>((pool) => pool.stop());

/** What an engine owns: its memories, its threads, and the choice of instructions. */
export class Runtime {
  readonly simd: Simd;
  readonly module: WebAssembly.Module;
  readonly pool: Pool;
  tuning: Tuning = TUNINGS.plain;
  bytesInUse = 0;
  /** Tests set this. Otherwise it is measured when it is first needed. */
  quickSubnormals: boolean | undefined;
  readonly #settings: RuntimeSettings;
  readonly arenas: Arena[] = [];
  readonly #forgotten = new FinalizationRegistry<Allocation>((allocation) => this.free(allocation));

  constructor(settings: RuntimeSettings) {
    this.#settings = settings;
    this.simd = settings.simd;
    this.module = settings.module;
    this.pool = new Pool(settings.module);
    this.#adopt(this.#newArena());
    abandoned.register(this, this.pool);
  }

  get isDisposed(): boolean {
    return this.arenas.length === 0;
  }

  get hasQuickSubnormals(): boolean {
    this.quickSubnormals ??= multipliesSubnormalsQuickly(this.module, this.arenas[0].memory);
    return this.quickSubnormals;
  }

  /** The memory is freed when `owner` is collected, if it has not been by then. `bytes` is a result of `align`. */
  allocate(bytes: number, owner: object): Allocation {
    const allocation = this.#placeInAny(bytes);
    this.bytesInUse += bytes;
    this.#forgotten.register(owner, allocation, allocation);
    return allocation;
  }

  free(allocation: Allocation): void {
    if (this.isDisposed) return;
    this.#forgotten.unregister(allocation);
    this.arenas[allocation.arena].free(allocation.address, allocation.bytes);
    this.bytesInUse -= allocation.bytes;
  }

  dispose(): void {
    this.pool.stop();
    this.arenas.length = 0;
    this.bytesInUse = 0;
  }

  #placeInAny(bytes: number): Allocation {
    const headroom = this.#settings.arenaBytes * HEADROOM;
    for (const arena of this.arenas) {
      const address = arena.allocate(bytes, headroom);
      if (address !== undefined) return { arena: arena.index, address, bytes };
    }
    const arena = this.#newArena();
    const address = arena.allocate(bytes, headroom);
    if (address === undefined) throw outOfMemory(bytes, "a tensor");
    this.#adopt(arena);
    return { arena: arena.index, address, bytes };
  }

  #newArena(): Arena {
    return new Arena(this.arenas.length, this.#settings.threads, this.#settings.arenaBytes);
  }

  #adopt(arena: Arena): void {
    this.pool.addArena(arena);
    this.arenas.push(arena);
  }
}
