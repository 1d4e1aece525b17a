// Where a step of a model keeps its activations.

import type { Arena } from "../runtime/arena.ts";
import { together } from "../runtime/bundle.ts";
import { Frame } from "../runtime/frame.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Steps } from "../runtime/steps.ts";

/** A matrix of binary32 values in an engine's memory. */
export interface Floats {
  /** An index, as in an `Allocation`. */
  readonly arena: number;
  readonly address: number;
  readonly rows: number;
  readonly columns: number;
  readonly rowBytes: number;
}

export function floatsAt(arena: number, address: number, rows: number, columns: number): Floats {
  return { arena, address, rows, columns, rowBytes: 4 * columns };
}

export function rowsOf({ arena, address, columns, rowBytes }: Floats, first: number, rows: number): Floats {
  return { arena, address: address + first * rowBytes, rows, columns, rowBytes };
}

export function columnsOf({ arena, address, rows, rowBytes }: Floats, first: number, columns: number): Floats {
  return { arena, address: address + 4 * first, rows, columns, rowBytes };
}

/**
 * Activations all lie in one arena, the home. A kernel whose weights or cache lie in another gets copies there, which
 * costs little as only large models span arenas. Working memory lasts for a stage, unless it is `lasting`.
 */
export class Workspace {
  readonly runtime: Runtime;
  readonly home: Arena;
  /** While a stage is being recorded, the words that must stay zero when it is repeated. Undefined if it cannot be. */
  guards: number[] | undefined;
  readonly #lasting: Frame;
  /** The stage's, by the index of their arenas. */
  readonly #frames: (Frame | undefined)[] = [];

  constructor(runtime: Runtime, home: Arena) {
    this.runtime = runtime;
    this.home = home;
    this.#lasting = new Frame(home);
  }

  readonly frameOf = (arena: Arena): Frame => {
    this.#frames[arena.index] ??= new Frame(arena);
    return this.#frames[arena.index] as Frame;
  };

  get frame(): Frame {
    return this.frameOf(this.home);
  }

  /** Only before the first stage reserves anything. */
  lasting(rows: number, columns: number): Floats {
    return floatsAt(this.home.index, this.#lasting.reserve(4 * rows * columns), rows, columns);
  }

  /** If so, the stack's height and one address there tell where all that is lasting lies. */
  get isLastingOnStack(): boolean {
    return this.#lasting.isAllOnStack;
  }

  floats(rows: number, columns: number): Floats {
    return floatsAt(this.home.index, this.frame.reserve(4 * rows * columns), rows, columns);
  }

  /** Valid until anything is reserved, or the next yield. */
  view({ arena, address, rows, columns }: Floats): Float32Array {
    return this.runtime.arenas[arena].floats.subarray(address / 4, address / 4 + rows * columns);
  }

  /** The address of the values in an arena, where they are copied if need be. It is 0 for none. */
  bring(floats: Floats | undefined, arena: Arena = this.home): number {
    if (floats === undefined) return 0;
    if (floats.arena === arena.index) return floats.address;
    const { address, rows, columns, rowBytes } = floats;
    const bytes = (rows - 1) * rowBytes + 4 * columns;
    this.guards = undefined;
    const copy = this.frameOf(arena).reserve(bytes);
    arena.bytes.set(this.runtime.arenas[floats.arena].bytes.subarray(address, address + bytes), copy);
    return copy;
  }

  /** Where a kernel in an arena is to write `out`. `collect` must follow. */
  placeFor(out: Floats, arena: Arena): number {
    return arena === this.home ? out.address : this.frameOf(arena).reserve(out.rows * out.rowBytes);
  }

  collect(out: Floats, arena: Arena, place: number): void {
    if (arena !== this.home)
      this.home.bytes.set(arena.bytes.subarray(place, place + out.rows * out.rowBytes), out.address);
  }

  together(calls: readonly Steps[]): Steps {
    return together(this.frameOf, calls);
  }

  endStage(): void {
    for (const frame of this.#frames) frame?.clear();
  }

  close(): void {
    this.endStage();
    this.#lasting.clear();
  }
}
