import type { Arena } from "../runtime/arena.ts";
import type { Frame } from "../runtime/frame.ts";
import { HAS_SPECIALS, ORDINARY_EXPONENT } from "../runtime/generated.ts";
import type { Allocation, Runtime } from "../runtime/runtime.ts";
import { inPieces, type Steps } from "../runtime/steps.ts";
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

  /** Each matrix must then be begun, written and finished. */
  constructor(runtime: Runtime, layout: MatrixLayout, count: number) {
    this.runtime = runtime;
    this.layout = layout;
    this.tensorScales = new Float32Array(count);
    this.traits = new Uint8Array(count);
    this.#allocation = runtime.allocate(count * layout.bytes, this);
  }

  /** `fill` writes a matrix, and returns what the kernel found in its codes. Unless all do, the memory is freed. */
  static *create(
    runtime: Runtime,
    layout: MatrixLayout,
    count: number,
    fill: (matrix: StoredMatrix) => Steps<number>,
  ): Steps<Storage> {
    const storage = new Storage(runtime, layout, count);
    let index = 0;
    try {
      for (; index < count; index++) {
        const matrix = storage.begin(index);
        yield* storage.finish(matrix, yield* fill(matrix));
      }
    } finally {
      if (index < count) storage.free();
    }
    return storage;
  }

  get arena(): Arena {
    return this.runtime.arenas[this.#allocation.arena];
  }

  get address(): number {
    return this.#allocation.address;
  }

  begin(index: number): StoredMatrix {
    const matrix = new StoredMatrix(this, index);
    matrix.tensorScale = 1;
    this.layout.clearLastTile(this.arena, matrix.address);
    return matrix;
  }

  /** `findings` is what the kernels found in its codes. */
  *finish(matrix: StoredMatrix, findings: number): Steps {
    this.traits[matrix.index] = findings & HAS_SPECIALS;
    if (this.layout.format.scaling === "f32") yield* this.#inspectGrid(matrix);
    else if (isExtreme(matrix.tensorScale)) this.traits[matrix.index] |= HAS_EXTREME_SCALES;
  }

  free(): void {
    if (!this.isFreed) this.runtime.free(this.#allocation);
    this.isFreed = true;
  }

  /** Keeps the memory from being reused, even after `free`, until the returned function is called. */
  hold(): () => void {
    this.#allocation.users++;
    return () => this.runtime.release(this.#allocation);
  }

  #inspectGrid({ address, index }: StoredMatrix): Steps {
    const grid = (address + this.layout.scalesOffset) / 4;
    return inPieces(this.layout.cells, 4, (begin, end) => {
      const { floats } = this.arena;
      for (let at = grid + begin; at < grid + end; at++)
        if (isExtreme(floats[at])) this.traits[index] |= HAS_EXTREME_SCALES;
    });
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

  /** Whether the column norms are stored. */
  get hasMeasuredNorms(): boolean {
    return this.#has(HAS_MEASURED_NORMS);
  }

  markNormsMeasured(): void {
    this.storage.traits[this.index] |= HAS_MEASURED_NORMS;
  }

  #has(trait: number): boolean {
    return (this.storage.traits[this.index] & trait) !== 0;
  }

  /** The address of its `Matrix` record, in a frame of its own arena. */
  describe(frame: Frame): number {
    return this.layout.describe(frame, this.address, this.tensorScale);
  }

  /** The same for any frame. A kernel sees one memory, so a matrix from another arena is copied over. */
  *bringTo(frame: Frame): Steps<number> {
    const { layout, storage, address } = this;
    if (storage.arena === frame.arena) return this.describe(frame);
    const copy = frame.reserve(layout.codeBytes, "a copy of a tensor from another memory. Split it, or pass an array");
    yield* inPieces(layout.codeBytes, 1, (begin, end) =>
      frame.arena.bytes.set(storage.arena.bytes.subarray(address + begin, address + end), copy + begin),
    );
    return layout.describe(frame, copy, this.tensorScale);
  }
}
