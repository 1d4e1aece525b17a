// One shape of product, with every contender taking turns.

import { gaussian } from "../core/random.ts";
import type { Matrix, Packed, Product } from "./contender.ts";
import { type Limits, UNCACHED_BYTES } from "./limits.ts";
import { race, type Task } from "./timing.ts";

const CHECKED_OUTPUTS = 192;
/** Tiny weights stay in the cache. */
const MOST_COPIES = 4096;

/** The rates of all contenders for one shape, in G multiply-adds a second. */
export interface Cell {
  readonly m: number;
  readonly n: number;
  readonly k: number;
  readonly rates: Record<string, number>;
  /** Bytes for each weight. */
  readonly weightBytes: Record<string, number>;
  readonly operands: Record<string, Packed["operands"]>;
}

export function limitOf(name: string, { m, operands }: Cell): keyof Limits {
  return m === 1 ? "read" : operands[name];
}

export function shareOfLimit(name: string, cell: Cell, limits: Limits): number {
  return (cell.rates[name] * (cell.m === 1 ? cell.weightBytes[name] : 1)) / limits[limitOf(name, cell)];
}

/** Returns a function that throws unless a result is near the exact product, in a sample of its outputs. */
export function checker(name: string, packed: Packed, x: Float32Array, { n, k }: Matrix): (y: Float32Array) => void {
  const m = x.length / k;
  const places = Array.from({ length: Math.min(CHECKED_OUTPUTS, m * n) }, (_, i) => [i % m, (i * 7919 + n - 1) % n]);
  let squaredTerms = 0;
  const exact = places.map(([row, column]) => {
    let sum = 0;
    for (let i = 0; i < k; i++) {
      const term = x[row * k + i] * packed.weight(column, i);
      sum += term;
      squaredTerms += term * term;
    }
    return sum;
  });
  const size = Math.max(Math.hypot(...exact), Math.sqrt(squaredTerms));
  // The error of a few outputs varies more than that of many.
  const allowed = packed.tolerance * (n < CHECKED_OUTPUTS ? 4 : 1);
  return (y) => {
    const error = Math.hypot(...places.map(([row, column], i) => y[row * n + column] - exact[i]));
    if (!(error <= allowed * size)) throw new Error(`${name} is wrong: its error is ${error / size}, over ${allowed}`);
  };
}

/** At M = 1 each contender goes through copies of its weights, so that they come from beyond the cache. */
export async function measureCell(
  contenders: Map<string, Packed>,
  matrix: Matrix,
  m: number,
  rounds: number,
): Promise<Cell> {
  const { n, k } = matrix;
  const x = gaussian(m * k, m);
  const products: Product[] = [];
  const tasks: Task[] = [];
  const weightBytes: Cell["weightBytes"] = {};
  const operands: Cell["operands"] = {};
  for (const [name, packed] of contenders) {
    const copies = m === 1 ? Math.min(MOST_COPIES, Math.ceil(UNCACHED_BYTES / packed.bytes)) : 1;
    const product = await packed.load(m, copies);
    const check = checker(name, packed, x, matrix);
    for (let done = 0; done < copies; done += product.copiesPerRun) check(await product.run(x));
    products.push(product);
    tasks.push({ name, work: product.copiesPerRun * m * n * k, isPeer: packed.isPeer, run: () => product.run(x) });
    weightBytes[name] = packed.bytes / (n * k);
    operands[name] = packed.operands;
  }
  const rates = await race(tasks, rounds);
  for (const product of products) await product.dispose();
  return { m, n, k, rates, weightBytes, operands };
}
