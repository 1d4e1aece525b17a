import type { Arena } from "../runtime/arena.ts";
import type { Frame } from "../runtime/frame.ts";
import { HAS_SPECIALS, ORDINARY_EXPONENT } from "../runtime/generated.ts";
import type { Allocation, Runtime } from "../runtime/runtime.ts";
import type { MatrixLayout } from "./layout.ts";

/** Bits of a matrix's traits, beside `HAS_SPECIALS`. */
const HAS_EXTREME_SCALES = 16;
const HAS_MEASURED_NORMS = 32;

const [LEAST_ORDINARY, MOST_ORDINARY] = [2 ** -ORDINARY_EXPONENT, 2 ** ORDINARY_EXPONENT];

function isExtreme(scale: number): boolean {
  const size = Math.abs(scale);
  return size !== 0 && !(size >= LEAST_ORDINARY && size <= MOST_ORDINARY);
}

/** The memory of a tensor and its views: a stack of matrices. It is freed when none of them is reachable. */
export class Storage {
  readonly runtime: Runtime;
  readonly layout: MatrixLayout;
  readonly tensorScales: Float32Array;
  readonly traits: Uint8Array;
  isFreed = false;
  readonly #allocation: Allocation;

  /** `fill` writes a matrix, and returns what the kernel found in its codes. If it throws, the memory is freed. */
  constructor(runtime: Runtime, layout: MatrixLayout, count: number, fill: (matrix: StoredMatrix) => number) {
    this.runtime = runtime;
    this.layout = layout;
    this.tensorScales = new Float32Array(count).fill(1);
    this.traits = new Uint8Array(count);
    this.#allocation = runtime.allocate(count * layout.bytes, this);
    try {
      for (let index = 0; index < count; index++) {
        const matrix = new StoredMatrix(this, index);
        layout.clearLastTile(this.arena, matrix.address);
        this.traits[index] = (fill(matrix) & HAS_SPECIALS) | (this.#hasExtremeScales(matrix) ? HAS_EXTREME_SCALES : 0);
      }
    } catch (error) {
      this.free();
      throw error;
    }
  }

  get arena(): Arena {
    return this.runtime.arenas[this.#allocation.arena];
  }

  get address(): number {
    return this.#allocation.address;
  }

  free(): void {
    if (!this.isFreed) this.runtime.free(this.#allocation);
    this.isFreed = true;
  }

  #hasExtremeScales({ address, tensorScale }: StoredMatrix): boolean {
    const { format, scalesOffset, cells } = this.layout;
    if (format.scaling !== "f32") return isExtreme(tensorScale);
    const { floats } = this.arena;
    for (let at = (address + scalesOffset) / 4, end = at + cells; at < end; at++)
      if (isExtreme(floats[at])) return true;
    return false;
  }
}

/** One matrix of a `Storage`. */
export class StoredMatrix {
  readonly storage: Storage;
  readonly index: number;
  readonly layout: MatrixLayout;
  readonly address: number;

  constructor(storage: Storage, index: number) {
    this.storage = storage;
    this.index = index;
    this.layout = storage.layout;
    this.address = storage.address + index * storage.layout.bytes;
  }

  get tensorScale(): number {
    return this.storage.tensorScales[this.index];
  }

  set tensorScale(scale: number) {
    this.storage.tensorScales[this.index] = scale;
  }

  /** Whether an element is NaN or infinite, in a type whose decoder must then take care. */
  get hasSpecials(): boolean {
    return this.#has(HAS_SPECIALS);
  }

  /** Whether a binary32 scale may make weights subnormal, or nearly overflow. */
  get hasExtremeScales(): boolean {
    return this.#has(HAS_EXTREME_SCALES);
  }

  /** Calls `measure` unless the column norms are stored already. */
  ensureNorms(measure: () => void): void {
    if (!this.#has(HAS_MEASURED_NORMS)) measure();
    this.storage.traits[this.index] |= HAS_MEASURED_NORMS;
  }

  #has(trait: number): boolean {
    return (this.storage.traits[this.index] & trait) !== 0;
  }

  /** The address of its `Matrix` record. A kernel sees one memory, so a matrix from another arena is copied over. */
  describe(frame: Frame): number {
    const { layout, storage } = this;
    if (storage.arena === frame.arena) return layout.describe(frame, this.address, this.tensorScale);
    const copy = frame.reserve(layout.codeBytes);
    frame.arena.bytes.set(storage.arena.bytes.subarray(this.address, this.address + layout.codeBytes), copy);
    return layout.describe(frame, copy, this.tensorScale);
  }
}
