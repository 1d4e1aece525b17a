// Large products, beside the peers.

import { createEngine, type FormatName } from "../dist/index.js";
import { gaussian } from "../src/cli/random.ts";
import { RelativeError } from "../src/cli/statistics.ts";
import type { Matrix, Packed, Peer, Product } from "./contender.ts";
import { MODES, packOurs } from "./ours.ts";
import { liteRtInt4 } from "./peers/litert.ts";
import { onnxruntime } from "./peers/onnxruntime.ts";
import { race, type Task } from "./timing.ts";

const SHAPES = [
  [14336, 4096],
  [2880, 2880],
];
export const ROW_COUNTS = [1, 8, 128];
export const FORMATS: readonly FormatName[] = ["mxfp4", "nvfp4"];
export const PEERS = { liteRt: "LiteRT.js int4", f32: "onnxruntime-web f32", nBits: "onnxruntime-web MatMulNBits" };
/** Ours again on one thread, in a run on several. */
export const ALONE = " on one thread";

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

async function measureCell(contenders: Map<string, Packed>, matrix: Matrix, m: number, rounds: number): Promise<Cell> {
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

/** Without relaxed SIMD, only the default mode and the f32 peer are run: LiteRT.js needs it for threads. */
export async function measureProducts(
  threads: number,
  rounds: number,
  isRelaxed: boolean,
  onProgress: (text: string) => void,
): Promise<Cell[]> {
  const ort = onnxruntime(threads);
  const peers: [string, Peer][] = [[PEERS.f32, ort.f32]];
  if (isRelaxed) peers.push([PEERS.liteRt, await liteRtInt4(threads)], [PEERS.nBits, ort.nBits]);

  const cells: Cell[] = [];
  for (const [n, k] of SHAPES) {
    const matrix = { values: gaussian(n * k, n, 0.02), n, k };
    const contenders = new Map(peers.map(([name, pack]) => [name, pack(matrix)]));
    const [engine, alone] = [await createEngine({ threads }), await createEngine({ threads: 1 })];
    for (const format of FORMATS) {
      const inMode = packOurs(engine, format, matrix);
      for (const mode of isRelaxed ? MODES : (["auto"] as const)) contenders.set(`${format} ${mode}`, inMode(mode));
    }
    if (threads > 1 && isRelaxed) {
      const inMode = packOurs(alone, "mxfp4", matrix);
      for (const mode of ["int8", "auto"] as const) contenders.set(`mxfp4 ${mode}${ALONE}`, inMode(mode));
    }
    for (const m of ROW_COUNTS) {
      onProgress(`${n} x ${k}, M = ${m}`);
      cells.push(await measureCell(contenders, matrix, m, rounds));
    }
    engine.dispose();
    alone.dispose();
  }
  return cells;
}
