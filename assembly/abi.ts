// What TypeScript hands to the kernels. The build turns this file into src/runtime/generated.ts, so it holds only
// integer constants, enums and records whose fields take four bytes each.

/** Values in a block, the unit in which everything is stored and moved. */
export const BLOCK = 32;
/** Weight rows that share a tile. */
export const PANEL = 8;
/** Blocks that a thread converts at a time. */
export const CHUNK_BLOCKS = 128;
/** Blocks per tile of `measureColumns`. */
export const NORM_BLOCKS = 16;
/** The most operand rows times panels in a tile of `multiply`. */
export const MAX_TILE_SUMS = 4096;
/** Sums over more blocks than this are taken in spans, as one binary32 sum of so many terms would drift. */
export const SPAN_BLOCKS = 2048;
/** An outlier block: its index as u32, then its values in kernel order. */
export const OUTLIER_BYTES = 132;
/** Tensor scales from 2^-90 to 2^90 keep every weight well inside binary32's normal range. */
export const ORDINARY_EXPONENT = 90;
/** Private working memory of each thread. */
export const SCRATCH_BYTES = 327680;

export enum Decoder {
  mxfp4,
  nvfp4,
}

export enum ScaleRule {
  absmax,
  floor,
  rceil,
  even,
  ceil,
}

/** The instruction that multiplies. `Bytes` and `BytePairs` give the same sums, and need relaxed SIMD. */
export enum Arithmetic {
  Floats,
  Shorts,
  Bytes,
  BytePairs,
}

/** What is done to dense activations before they are encoded. */
export enum Rounding {
  None,
  Bf16,
  Format,
}

/** How activations become operands. */
export enum Encoding {
  Floats,
  Int8,
  /** 16 bits, with the blocks that would break the error bound set aside. */
  Int16,
  /** The integers and scales of a quantized row, unchanged. */
  Codes,
}

/** A quantized matrix, in the layout of layout.ts. */
@unmanaged
export class Matrix {
  decoder: Decoder;
  rows: u32;
  /** Blocks in a row. */
  blocks: u32;
  elements: usize;
  scales: usize;
  /** The format's decode tables. */
  tables: usize;
  tensorScale: f32;
}

/** Row-major data with no padding. Only a window of it need be in memory: `origin` may wrap around. */
@unmanaged
export class Rows {
  origin: usize;
  rowBytes: u32;
  /** For values: 128 if they are binary32, 64 if BF16. */
  blockBytes: u32;
}

/** A walk over blocks `first` to `end` of `matrix`, counted row by row, together with one or two other operands. */
@unmanaged
export class Walk {
  matrix: Matrix;
  first: u32;
  end: u32;
  tileBlocks: u32;
  /** Values, or the element codes of parts. */
  rows: Rows;
  /** The scale codes of parts, or the second vector of a dot product. */
  otherRows: Rows;
  otherMatrix: Matrix;
  /** What the kernel's own description calls its argument. */
  argument: i32;
  /** Eight bytes for each tile. */
  results: usize;
}

/** Y = X · Wᵀ + bias. `prepare` turns X into operands, then `multiply` runs. */
@unmanaged
export class Product {
  weights: Matrix;
  /** The last `weights.rows % PANEL` rows, as a whole panel. */
  lastPanel: Matrix;
  /** A byte per column, from `measureColumns`. */
  columnNorms: usize;

  /** X is `values`, or else the rows of `coded` from `firstCodedRow` on. */
  values: Rows;
  /** With `Rounding.Format`, gives only the format, and a tensor scale of 1. */
  coded: Matrix;
  firstCodedRow: u32;
  /** The `count` rows of X and Y to work on, as u32. */
  rowList: usize;
  count: u32;

  rounding: Rounding;
  rule: ScaleRule;
  encoding: Encoding;
  arithmetic: Arithmetic;
  /** Columns that share one scale on both sides: 16 or 32. */
  group: u32;
  /** Operand rows for each row of X: 2 when 16 bits are split into two bytes. */
  planes: u32;
  /** Nonzero to decode weights in registers; zero to expand them once for all rows. */
  direct: i32;

  operands: usize;
  operandBytes: u32;
  /** A `RowReport` for each listed row. */
  reports: usize;
  reportBytes: u32;
  maxOutliers: u32;

  /** Rows of X in a tile of `prepare`. */
  prepareRows: u32;
  /** Rows of X in a tile of `multiply`, and the number of tiles that W is cut into. */
  tileRows: u32;
  tilesAcross: u32;
  /** Binary32, or 0. */
  bias: usize;
  y: Rows;
}
