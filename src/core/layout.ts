import { type Block, type Format, scaleBytes } from "../formats/formats.ts";
import { type Arena, align } from "../runtime/arena.ts";
import { largestInteger } from "../runtime/codecs.ts";
import type { Frame } from "../runtime/frame.ts";
import { BLOCK, MAX_GROUP, type Matrix, PANEL, Scaling, writeMatrix } from "../runtime/generated.ts";
import type { Dimensions } from "./shape.ts";

/** With fewer rows, column norms would add over 3% to a matrix, and 16-bit activations would gain little. */
const MIN_ROWS_FOR_NORMS = 64;

/** Whether a format's elements are whole numbers of one unit, which the integer kernels can multiply. */
export function hasIntegers({ element }: Format): boolean {
  return largestInteger(element) > 0;
}

/** Sizes of one matrix's arrays, which lie one after the other. The layout within them is in assembly/layout.ts. */
export class MatrixLayout {
  readonly format: Format;
  /** For a format whose blocks the caller chooses. */
  readonly block: Block | undefined;
  readonly rows: number;
  readonly columns: number;
  /** Blocks of 32 values in a row. */
  readonly blocks: number;
  /** The rows and columns that share a scale, and the number of scales across and in all. */
  readonly cellRows: number;
  readonly cellColumns: number;
  readonly cellsAcross: number;
  readonly cells: number;
  /** Whether the scales are row-major, as in parts, and not in tiles. */
  readonly hasGrid: boolean;
  /** A power of two: runs of this many columns share a scale. */
  readonly group: number;
  readonly hasNorms: boolean;
  readonly scalesOffset: number;
  /** The size of elements and scales together. */
  readonly codeBytes: number;
  readonly bytes: number;

  constructor(format: Format, block: Block | undefined, { rows, columns, blocks }: Omit<Dimensions, "count">) {
    this.format = format;
    this.block = block;
    this.rows = rows;
    this.columns = columns;
    this.blocks = blocks;
    const [height, width] =
      typeof block === "object" ? block : [block === "tensor" ? rows : 1, format.block ?? columns];
    this.cellRows = Math.min(height, rows);
    this.cellColumns = format.block ?? Math.min(width, columns);
    this.cellsAcross = Math.ceil(columns / width);
    this.cells = Math.ceil(rows / height) * this.cellsAcross;
    this.hasGrid = format.scaling === "f32" || format.scaling === "hif4";
    if (format.block) this.group = Math.min(format.block, BLOCK);
    else this.group = width >= columns ? MAX_GROUP : Math.min(width & -width, MAX_GROUP);
    this.hasNorms = rows >= MIN_ROWS_FOR_NORMS && hasIntegers(format);

    const tiles = Math.ceil((rows * blocks) / PANEL);
    this.scalesOffset = tiles * this.#tileBytes;
    this.codeBytes =
      this.scalesOffset + (this.hasGrid ? this.cells * scaleBytes(format) : tiles * this.#tileScaleBytes);
    this.bytes = align(this.codeBytes + (this.hasNorms ? blocks * BLOCK : 0));
  }

  /** For a `WalkPlan`. */
  get unitRowBlocks(): number | undefined {
    return this.format.scaling === "hif4" ? this.blocks : undefined;
  }

  get #tileBytes(): number {
    return (PANEL * BLOCK * this.format.element.bits) / 8;
  }

  get #tileScaleBytes(): number {
    return this.hasGrid ? 0 : ((PANEL * BLOCK) / this.group) * scaleBytes(this.format);
  }

  /** The `Matrix` record for such a matrix at `address`. */
  record(arena: Arena, address: number, tensorScale: number): Matrix {
    return {
      codec: arena.codec(this.format.element),
      scaling: Scaling[this.format.scaling],
      rows: this.rows,
      blocks: this.blocks,
      elements: address,
      scales: address + this.scalesOffset,
      tensorScale,
      group: this.group,
      cellRows: this.cellRows,
      cellColumns: this.cellColumns,
      cellsAcross: this.cellsAcross,
      firstRow: 0,
      lastRow: this.rows - 1,
    };
  }

  /** Stores that record, and returns its address. */
  describe(frame: Frame, address: number, tensorScale: number): number {
    return frame.put(writeMatrix, this.record(frame.arena, address, tensorScale));
  }

  /** Zeroes the last tile, whose spare slots nothing else writes. */
  clearLastTile(arena: Arena, address: number): void {
    const scales = address + this.scalesOffset;
    const end = address + this.codeBytes;
    arena.bytes.fill(0, scales - this.#tileBytes, scales);
    arena.bytes.fill(0, end - this.#tileScaleBytes, end);
  }
}
