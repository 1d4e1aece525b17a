// What TypeScript hands to the kernels of language models, under the same rules as ../abi.ts. Values are binary32 and
// row-major, and rows are a multiple of four values. A tile has `tileRows`.

import { Codec } from "../abi";

/** RMS norm. */
@unmanaged
export class Norm {
  from: usize;
  to: usize;
  weights: usize;
  epsilon: f32;
  columns: u32;
  rows: u32;
  tileRows: u32;
}

/** A row of some matrix, and what to multiply it by. */
@unmanaged
export class Term {
  row: u32;
  weight: f32;
}

/** Each row of `to` becomes a weighted sum of rows of `from`. */
@unmanaged
export class Mix {
  from: usize;
  to: usize;
  /** `termsPerRow` for each row of `to`, or 0 for just the same row of `from`. */
  terms: usize;
  termsPerRow: u32;
  /** Nonzero to add to what is there. */
  adds: i32;
  columns: u32;
  rows: u32;
  tileRows: u32;
}

/** The activation of an MLP. */
@unmanaged
export class Gating {
  gates: usize;
  /** Or 0 if they alternate with the gates. */
  ups: usize;
  /** Of both of those. */
  rowBytes: u32;
  to: usize;
  /** Where gpt-oss clamps them, or 0 for SiLU. */
  limit: f32;
  columns: u32;
  rows: u32;
  tileRows: u32;
}

/** From each row of a router's logits, of any length, to `chosen` terms whose rows are experts. */
@unmanaged
export class Routing {
  logits: usize;
  experts: u32;
  chosen: u32;
  /** Nonzero if the softmax is over the chosen alone. */
  normalizes: i32;
  terms: usize;
  rows: u32;
  tileRows: u32;
}

/** Weighs the choices of a next token. It is one tile, and fills in the last two fields. */
@unmanaged
export class Choices {
  logits: usize;
  count: u32;
  /** One over the temperature, or 0 to find just `best`. */
  sharpness: f32;
  /** Room for `count` rounded up to four. The best one's weight is 1. */
  weights: usize;
  best: u32;
  /** Of the weights. NaN if a logit is not finite. */
  total: f32;
}

/** Positions in a page of the KV cache. A head's values are padded to a multiple of this too. */
export const PAGE_POSITIONS = 32;
export const MAX_HEAD_SIZE = 512;
/** Query rows in a tile of `attend`. A KV head has one for each token and each query head that shares it. */
export const QUERY_ROWS = 64;
/** What follows the weighted values in a part of a softmax: four sums of weights, and the largest score in 16 bytes. */
export const PART_TAIL_BYTES = 32;

/** One layer's attention for `tokens` of one sequence, from `position` on: `remember`, then `attend`, then `mergeParts`. */
@unmanaged
export class Attention {
  /** The first two are normalized and turned in place. */
  queries: usize;
  keys: usize;
  values: usize;
  queryRowBytes: u32;
  keyRowBytes: u32;
  tokens: u32;
  position: u32;
  /** Only the tokens from this one on attend. */
  firstQuery: u32;

  keyHeads: u32;
  /** Query heads for each of those. */
  group: u32;
  headSize: u32;
  /** The weights of each head's norm, or 0. */
  queryNorm: usize;
  keyNorm: usize;
  epsilon: f32;
  /** For each token, `headSize` cosines and as many signed sines. */
  turns: usize;
  /** Nonzero if RoPE pairs neighbours, and not the two halves of a head. */
  pairsNeighbours: i32;

  /** Each KV head has `headBytes` of pages (see llm/pages.ts). */
  cache: usize;
  headBytes: u32;
  codec: Codec;

  /** The most positions that a query sees. */
  window: u32;
  /** A logit for each query head, or 0. */
  sinks: usize;
  /** The pages from `firstPage` on are cut into `splits` of `splitPages`, each of which gives a part of the softmax. */
  firstPage: u32;
  splits: u32;
  splitPages: u32;
  /** As [KV head][query row][split]. */
  parts: usize;
  out: usize;
  /** Pairs of a KV head and a token in a tile of `remember` or `mergeParts`. */
  tileRows: u32;
}
