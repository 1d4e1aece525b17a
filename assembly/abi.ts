// What TypeScript hands to the kernels. The build turns this file into src/runtime/generated.ts, so it holds only
// integer constants, enums and records whose fields take four bytes each.

/** Values in a block, the unit in which everything is stored and moved. */
export const BLOCK = 32;
/** Weight rows that share a tile. */
export const PANEL = 8;
/** Blocks that a thread converts at a time. */
export const CHUNK_BLOCKS = 128;
/** The most blocks in a tile of `measureColumns`. */
export const NORM_BLOCKS = 16;
/** The most operand rows times panels in a tile of `multiply`. */
export const MAX_TILE_SUMS = 4096;
/** Sums over more blocks than this are taken in spans, as one binary32 sum of so many terms would drift. */
export const SPAN_BLOCKS = 2048;
/** The fields of a `RowReport`. */
export const REPORT_BYTES = 12;
/** An outlier block: its index as u32, then its values. */
export const OUTLIER_BYTES = 132;
/** Tensor scales from 2^-90 to 2^90 keep every weight well inside binary32's normal range. */
export const ORDINARY_EXPONENT = 90;
/** Private working memory of each thread. */
export const SCRATCH_BYTES = 327680;

/** Bytes for each of the sums that HiF8's search keeps for a column of the grid. */
export const SEARCH_SUM_BYTES = 104;
/** The most columns that `multiply` takes under one scale. */
export const MAX_GROUP = 256;

/** Vector multiply-adds in a turn of `probe`. */
export const PROBE_STEPS = 12;

/** Bits of the result of a kernel that stores or decodes elements. */
export const HAS_SPECIALS = 1;
export const HAS_BAD_CODES = 2;

/** How `multiply` reads an element type: a class in decoders/. */
export enum Decoder {
  e2m1,
  e1m2,
  e2m3,
  int8,
  e3m2,
  e4m3,
  e5m2,
  hif8,
  f16,
  bf16,
  f32,
}

/** How values are rounded to an element type. */
export enum Coder {
  minifloat,
  bf16,
  f32,
  hif8,
  e8m0,
}

export enum Signs {
  bit,
  /** A sign bit, but the code of -0 means NaN. */
  unsignedZero,
  twosComplement,
}

/** The first three lie in tiles, beside their blocks. The next two are row-major grids of four-byte cells. */
export enum Scaling {
  e8m0,
  e4m3,
  f16,
  hif4,
  f32,
  none,
}

export enum ScaleRule {
  absmax,
  floor,
  rceil,
  even,
  ceil,
  search,
  deepseek,
  ue8m0,
  none,
}

/** What a decoder of floats must get right. Each gives the same products where it may be used. */
export enum Care {
  /** No code means NaN or infinity, and the CPU multiplies binary32 subnormals at full speed. */
  Quick,
  /** No code means NaN or infinity. */
  Normalized,
  Full,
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
  Int8,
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

/** An element type, which src/runtime/codecs.ts derives from its record. */
@unmanaged
export class Codec {
  decoder: Decoder;
  coder: Coder;
  signs: Signs;
  bits: u32;
  mantissaBits: u32;
  smallestNormal: f32;
  largest: f32;
  /** The magnitude of the lowest value. */
  largestNegative: f32;
  /** What the code after the largest would stand for, if it were not infinity or NaN. */
  beyond: f32;
  /** Or 0 if there is none. */
  nanCode: u32;
  /** `specials` codes from this one on are not finite, whatever their sign. */
  firstSpecial: u32;
  specials: u32;
  /** For decoders of integers: every element is a whole number times this, and as bytes they add `offset` to it. */
  unit: f32;
  offset: i32;
  /** The same where they give shorts. */
  shortOffset: i32;
  /** What a decoder's floats must be multiplied by, with `Care.Quick` and otherwise. */
  quickGain: f32;
  gain: f32;
  /** Its elements are BF16 values under any scale of at least this size, with at most this many mantissa bits. */
  smallestExactScale: f32;
  spareBits: u32;
  /** For up to 8 bits, the binary32 value of each code. */
  values: usize;
  /** For 4 bits, the low bytes of those values in BF16, then the high bytes. For HiF8, its codes by sign and rank. */
  byteTable: usize;
  /** The decoder's 16-byte tables. */
  lookUps: usize;
  /** The same as `values`, by the codes that are stored. */
  storedValues: usize;
  /** If the decoder wants codes of its own, tables to and from them. Otherwise 0. */
  toStored: usize;
  fromStored: usize;
}

/** A quantized matrix, in the layout of layout.ts. */
@unmanaged
export class Matrix {
  codec: Codec;
  scaling: Scaling;
  rows: u32;
  /** Blocks in a row. */
  blocks: u32;
  elements: usize;
  scales: usize;
  tensorScale: f32;
  /** A power of two, up to `MAX_GROUP`: runs of this many columns share a scale. */
  group: u32;
  /** The size of a grid's cells, and how many are in each of its rows. */
  cellRows: u32;
  cellColumns: u32;
  cellsAcross: u32;
  /** Which rows of values under the grid are this matrix's first and last. */
  firstRow: u32;
  lastRow: u32;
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
  /** Element codes, the scale codes of parts, or the second vector of a dot product. */
  otherRows: Rows;
  otherMatrix: Matrix;
  /** What the kernel's own description calls its argument. */
  argument: i32;
  /** For `weigh`, `SEARCH_SUM_BYTES` for each cell that is begun and not finished. 0 if tiles hold whole cells of one row. */
  sums: usize;
  /** Eight bytes for each tile. */
  results: usize;
  /** For `encode` and `quantize`: nonzero to round stochastically. */
  isStochastic: i32;
  seed: u32;
  /** For `quantize`: nonzero to end each result with two u16, the values that overflowed and those flushed to zero. */
  countsLosses: i32;
}

/** Rows of the source in a tile of `transpose`. */
export const TRANSPOSE_ROWS = 16;

/** From row-major binary32 or BF16, to binary32 whose rows are those columns. */
@unmanaged
export class Transposition {
  from: usize;
  to: usize;
  rows: u32;
  columns: u32;
  valueBytes: u32;
}

/** Y = X · Wᵀ + bias. `prepare` turns X into operands, then `multiply` runs. */
@unmanaged
export class Product {
  weights: Matrix;
  /** The last `weights.rows % PANEL` rows, as a whole panel. */
  lastPanel: Matrix;
  /** The columns that the kernels of floats take: K, rounded up to whole octets or blocks. */
  columns: u32;
  /** A byte per column, from `measureColumns`. */
  columnNorms: usize;
  /** Blocks in a tile of `measureColumns`. */
  normBlocks: u32;

  /** X is `values`, or else the rows of `coded` from `firstCodedRow` on. Both are 0 for `values`. */
  values: Rows;
  /** With `Rounding.Format`, room for one row. Each further tile of `prepare`, or row of `multiplyFewRows`, has its own, `codedBytes` on. */
  coded: Matrix;
  codedBytes: u32;
  firstCodedRow: u32;
  /** The `count` rows of X and Y to work on, as u32. */
  rowList: usize;
  count: u32;

  rounding: Rounding;
  rule: ScaleRule;
  encoding: Encoding;
  arithmetic: Arithmetic;
  care: Care;
  /** Nonzero if direct floats are scaled up to make good the decoder's gain. */
  lifts: i32;
  /** Nonzero if `BytePairs` may overflow, so that expanded weights must be checked. */
  checksPairs: i32;
  /** Columns that are summed before they are scaled: 16 or 32. */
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

/** Each tile reads its own `bytes` of `memory`, a multiple of 256, then multiplies for so many turns. */
@unmanaged
export class Probe {
  memory: usize;
  bytes: u32;
  arithmetic: Arithmetic;
  turns: u32;
  /** Nonzero for the second way of multiplying floats, in limits.ts. */
  takesNextSum: i32;
}
