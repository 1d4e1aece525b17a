/** Row-major binary32 weights, `n` outputs by `k` inputs. */
export interface Matrix {
  readonly values: Float32Array;
  readonly n: number;
  readonly k: number;
}

/** Copies of a weight matrix, packed by some library and ready to multiply. */
export interface Product {
  /** Copies that one `run` multiplies. Each run goes on to the next. */
  readonly copiesPerRun: number;
  /** Takes `x` from JavaScript and returns `y` to it: both copies are part of the timed work. */
  run(x: Float32Array): Float32Array | Promise<Float32Array>;
  dispose(): void | Promise<void>;
}

/** A library's own form of a weight matrix. */
export interface Packed {
  /** Bytes read per product. */
  readonly bytes: number;
  /** What it multiplies, which decides the limit that it is held against. */
  readonly operands: "int8" | "int16" | "f32";
  /** Whether its products return promises, and leave threads spinning for a while. */
  readonly isPeer?: boolean;
  /** The value that the packed form holds at row `n`, column `k`. */
  weight(n: number, k: number): number;
  /** The relative error that its results may have, against exact products with those values. */
  readonly tolerance: number;
  /** For activations of `m` rows. */
  load(m: number, copies: number): Promise<Product>;
}

export type Peer = (matrix: Matrix) => Packed;

/** Gives each item in turn, for ever. */
export function rotation<Item>(items: readonly Item[]): () => Item {
  let turn = 0;
  return () => items[turn++ % items.length];
}
