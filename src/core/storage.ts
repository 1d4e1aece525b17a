import { elementBytes, type Format, scaleBytes } from "../formats/formats.ts";
import { type Arena, align } from "../runtime/arena.ts";
import type { Frame } from "../runtime/frame.ts";
import { BLOCK, Decoder, PANEL, writeMatrix } from "../runtime/generated.ts";
import type { Allocation, Runtime } from "../runtime/runtime.ts";
import type { Dimensions } from "./shape.ts";

/** With fewer rows, column norms would add over 3% to a matrix, and 16-bit activations would gain little. */
const MIN_ROWS_FOR_NORMS = 64;

/** Sizes of one matrix's arrays, which lie one after the other. The layout within them is in assembly/layout.ts. */
export class MatrixLayout {
  readonly format: Format;
  readonly rows: number;
  readonly columns: number;
  /** Blocks in a row. */
  readonly blocks: number;
  readonly scalesOffset: number;
  /** The size of elements and scales together. */
  readonly codeBytes: number;
  readonly bytes: number;

  constructor(format: Format, { rows, columns, blocks }: Omit<Dimensions, "count">) {
    this.format = format;
    this.rows = rows;
    this.columns = columns;
    this.blocks = blocks;
    const values = Math.ceil((rows * blocks) / PANEL) * PANEL * BLOCK;
    this.scalesOffset = elementBytes(format, values);
    this.codeBytes = this.scalesOffset + scaleBytes(format, values);
    this.bytes = align(this.codeBytes + (this.hasNorms ? blocks * BLOCK : 0));
  }

  get hasNorms(): boolean {
    return this.rows >= MIN_ROWS_FOR_NORMS;
  }

  /** Stores the `Matrix` record for such a matrix at `address`, and returns the record's address. */
  describe(frame: Frame, address: number, tensorScale: number): number {
    return frame.put(writeMatrix, {
      decoder: Decoder[this.format.name],
      rows: this.rows,
      blocks: this.blocks,
      elements: address,
      scales: address + this.scalesOffset,
      tables: frame.arena.tables(this.format),
      tensorScale,
    });
  }

  /** Zeroes the last tile, whose spare slots nothing else writes. */
  clearLastTile(arena: Arena, address: number): void {
    const scales = address + this.scalesOffset;
    const end = address + this.codeBytes;
    arena.bytes.fill(0, scales - elementBytes(this.format, PANEL * BLOCK), scales);
    arena.bytes.fill(0, end - scaleBytes(this.format, PANEL * BLOCK), end);
  }
}

/** The memory of a tensor and its views: a stack of matrices. It is freed when none of them is reachable. */
export class Storage {
  readonly runtime: Runtime;
  readonly layout: MatrixLayout;
  readonly tensorScales: Float32Array;
  /** Nonzero for each matrix whose column norms have been measured. */
  readonly measured: Uint8Array;
  isFreed = false;
  readonly #allocation: Allocation;

  /** `fill` writes the matrices. If it throws, the memory is freed. */
  constructor(runtime: Runtime, format: Format, dimensions: Dimensions, fill: (matrix: StoredMatrix) => void) {
    this.runtime = runtime;
    this.layout = new MatrixLayout(format, dimensions);
    this.tensorScales = new Float32Array(dimensions.count).fill(1);
    this.measured = new Uint8Array(dimensions.count);
    this.#allocation = runtime.allocate(dimensions.count * this.layout.bytes, this);
    try {
      for (let index = 0; index < dimensions.count; index++) {
        const matrix = new StoredMatrix(this, index);
        this.layout.clearLastTile(this.arena, matrix.address);
        fill(matrix);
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

  /** The address of its `Matrix` record. A kernel sees one memory, so a matrix from another arena is copied over. */
  describe(frame: Frame): number {
    const { layout, storage } = this;
    if (storage.arena === frame.arena) return layout.describe(frame, this.address, this.tensorScale);
    const copy = frame.reserve(layout.codeBytes);
    frame.arena.bytes.set(storage.arena.bytes.subarray(this.address, this.address + layout.codeBytes), copy);
    return layout.describe(frame, copy, this.tensorScale);
  }
}
