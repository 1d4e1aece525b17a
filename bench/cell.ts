// One shape of product, with every contender taking turns.

import { gaussian } from "../src/cli/random.ts";
import { RelativeError } from "../src/cli/statistics.ts";
import type { Matrix, Packed, Product } from "./contender.ts";
import { race, type Task } from "./timing.ts";

export const SHAPES = [
  [14336, 4096],
  [2880, 2880],
];
export const PEERS = { liteRt: "LiteRT.js int4", f32: "onnxruntime-web f32", nBits: "onnxruntime-web MatMulNBits" };

/** At M = 1 every contender goes through this many bytes of copies, so that its weights come from beyond the cache. */
const UNCACHED_BYTES = 2 ** 28;
const CHECKED_OUTPUTS = 192;

/** The rates of all contenders for one shape, in G multiply-adds a second. */
export interface Cell {
  readonly m: number;
  readonly n: number;
  readonly k: number;
  readonly rates: Record<string, number>;
  /** Bytes for each weight. */
  readonly weightBytes: Record<string, number>;
}

function checkResult(name: string, packed: Packed, x: Float32Array, y: Float32Array, { n, k }: Matrix): void {
  const places = Array.from({ length: CHECKED_OUTPUTS }, (_, i) => [i % (x.length / k), (i * 7919 + n - 1) % n]);
  const exact = places.map(([row, column]) =>
    x.subarray(row * k, (row + 1) * k).reduce((sum, value, i) => sum + value * packed.weight(column, i), 0),
  );
  const error = new RelativeError().add(
    places.map(([row, column]) => y[row * n + column]),
    exact,
  ).value;
  if (!(error <= packed.tolerance))
    throw new Error(`${name} is wrong: its error is ${error}, over ${packed.tolerance}`);
}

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
  const weightBytes: Record<string, number> = {};
  for (const [name, packed] of contenders) {
    const copies = m === 1 ? Math.ceil(UNCACHED_BYTES / packed.bytes) : 1;
    const product = await packed.load(m, copies);
    for (let done = 0; done < copies; done += product.copiesPerRun)
      checkResult(name, packed, x, await product.run(x), matrix);
    products.push(product);
    const isAsync = Object.values(PEERS).includes(name);
    tasks.push({ name, work: product.copiesPerRun * m * n * k, isAsync, run: () => product.run(x) });
    weightBytes[name] = packed.bytes / (n * k);
  }
  const rates = await race(tasks, rounds);
  for (const product of products) await product.dispose();
  return { m, n, k, rates, weightBytes };
}
