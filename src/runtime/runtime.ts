import { Arena, OutOfMemory, PAGE } from "./arena.ts";
import { Background } from "./background.ts";
import type { Kernels } from "./binaries.ts";
import type { Crew } from "./crew.ts";
import { Pool } from "./pool.ts";
import { multipliesSubnormalsQuickly, TUNINGS, type Tuning } from "./tuning.ts";

/** Memory that holds a tensor. */
export interface Allocation {
  /** An index, so that a tensor that outlives its engine does not keep the memory alive. */
  readonly arena: number;
  readonly address: number;
  readonly bytes: number;
  /** Its owner, and the async calls that read it. */
  users: number;
}

export const MOST_ARENA_BYTES: number = 2 ** 32;
export const LEAST_ARENA_BYTES: number = 2 ** 24;

const abandoned = new FinalizationRegistry<Pool>((pool) => pool.stop());

function mebibytes(bytes: number): string {
  return `${Math.round(bytes / 2 ** 20)} MiB`;
}

/** What an engine owns: its memories, its threads, and the choice of instructions. */
export class Runtime {
  readonly kernels: Kernels;
  readonly pool: Pool;
  readonly background: Background;
  tuning: Tuning = TUNINGS.plain;
  bytesInUse = 0;
  /** Tests set this. Otherwise it is measured when it is first needed. */
  quickSubnormals: boolean | undefined;
  readonly arenas: Arena[] = [];
  readonly #arenaBytes: number;
  #memoryNote: string | undefined;
  readonly #forgotten = new FinalizationRegistry<Allocation>((allocation) => this.free(allocation));

  /** Throws `OutOfMemory` if the host gives no memory at all. */
  constructor(kernels: Kernels, crew: Crew, arenaBytes: number) {
    this.kernels = kernels;
    this.pool = new Pool(kernels.module, crew);
    this.background = new Background(this.pool);
    // Some hosts do not let a typed array cover all of wasm32's 4 GiB.
    this.#arenaBytes = Math.min(PAGE * Math.floor(arenaBytes / PAGE), MOST_ARENA_BYTES - PAGE);
    const arena = this.#newArena(0);
    if (!arena) throw new OutOfMemory(Arena.overhead(crew.places), "an engine");
    this.#adopt(arena);
    abandoned.register(this, this.pool);
  }

  get isDisposed(): boolean {
    return this.arenas.length === 0;
  }

  get notes(): string[] {
    return [this.pool.crew.note, this.#memoryNote].filter((note) => note !== undefined);
  }

  get hasQuickSubnormals(): boolean {
    this.quickSubnormals ??= multipliesSubnormalsQuickly(this.kernels.module, this.arenas[0].memory);
    return this.quickSubnormals;
  }

  /** The memory is freed when `owner` is collected, if it has not been by then. `bytes` is a result of `align`. */
  allocate(bytes: number, owner: object): Allocation {
    const allocation = this.#placeInAny(bytes);
    this.bytesInUse += bytes;
    this.#forgotten.register(owner, allocation, allocation);
    return allocation;
  }

  /** For the owner. The memory is reused once its other users have released it too. */
  free(allocation: Allocation): void {
    if (this.isDisposed) return;
    this.#forgotten.unregister(allocation);
    this.bytesInUse -= allocation.bytes;
    this.release(allocation);
  }

  release(allocation: Allocation): void {
    if (--allocation.users === 0) this.arenas[allocation.arena]?.free(allocation.address);
  }

  dispose(): void {
    this.background.stop();
    this.pool.stop();
    this.arenas.length = 0;
    this.bytesInUse = 0;
  }

  #room(capacity: number): number {
    return Arena.room(this.pool.crew.places, capacity);
  }

  #placeInAny(bytes: number): Allocation {
    const room = this.#room(this.#arenaBytes);
    if (bytes > room) {
      const remedy = this.#arenaBytes < MOST_ARENA_BYTES - PAGE ? "Raise memoryBytes, or split" : "Split";
      throw new OutOfMemory(bytes, `a tensor, which may take at most ${room}. ${remedy} it by rows`);
    }
    const placeIn = (arena: Arena): Allocation | undefined => {
      const address = arena.allocate(bytes, arena.headroom);
      return address === undefined ? undefined : { arena: arena.index, address, bytes, users: 1 };
    };
    for (const arena of this.arenas) {
      const allocation = placeIn(arena);
      if (allocation) return allocation;
    }
    const arena = this.#newArena(bytes);
    const allocation = arena && placeIn(arena);
    if (!allocation) throw new OutOfMemory(bytes, "a tensor");
    this.#adopt(arena);
    return allocation;
  }

  /** The largest that the host will give, if it has room for a tensor of `bytes`. */
  #newArena(bytes: number): Arena | undefined {
    const fits = (capacity: number): boolean => capacity >= LEAST_ARENA_BYTES && this.#room(capacity) >= bytes;
    for (let capacity = this.#arenaBytes; fits(capacity); capacity = PAGE * Math.ceil(capacity / PAGE / 2)) {
      try {
        return new Arena(this.arenas.length, this.pool.crew.places, capacity, this.kernels.isShared);
      } catch {
        // Hosts differ in what they throw for this.
      }
    }
    return undefined;
  }

  #adopt(arena: Arena): void {
    this.pool.addArena(arena);
    this.arenas.push(arena);
    if (arena.capacity === this.#arenaBytes) return;
    const [got, wanted, room] = [arena.capacity, this.#arenaBytes, this.#room(arena.capacity)].map(mebibytes);
    this.#memoryNote = `Using a memory of ${got}, for tensors of up to ${room}: the host refused one of ${wanted}.`;
  }
}
