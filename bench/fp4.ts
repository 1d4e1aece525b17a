// MXFP4 and NVFP4 in every mode, beside all the peers.

import { type Cell, measureCell } from "../dist/bench/cell.js";
import type { Peer } from "../dist/bench/contender.js";
import { packOurs } from "../dist/bench/ours.js";
import { gaussian } from "../dist/core/random.js";
import { createEngine, type FormatName } from "../dist/index.js";
import { activationsOf, MODES, multiply } from "./modes.ts";
import { PEER_FILES } from "./peers/files.ts";
import { liteRtInt4 } from "./peers/litert.ts";
import { onnxruntime } from "./peers/onnxruntime.ts";
import { PEERS, ROW_COUNTS, SHAPES } from "./workload.ts";

export const FP4_FORMATS: readonly FormatName[] = ["mxfp4", "nvfp4"];
/** Ours again on one thread, in a run on several. */
export const ALONE = " on one thread";

/** Without relaxed SIMD, only the default mode and the f32 peer are run: LiteRT.js needs it for threads. */
export async function measureFp4(
  threads: number,
  rounds: number,
  isRelaxed: boolean,
  onProgress: (text: string) => void,
): Promise<Cell[]> {
  const ort = onnxruntime(threads);
  const peers: [string, Peer][] = [[PEERS.f32, ort.f32]];
  if (isRelaxed) peers.push([PEERS.liteRt, await liteRtInt4(threads, PEER_FILES)], [PEERS.nBits, ort.nBits]);

  const cells: Cell[] = [];
  for (const [n, k] of SHAPES) {
    const matrix = { values: gaussian(n * k, n, 0.02), n, k };
    const contenders = new Map(peers.map(([name, pack]) => [name, pack(matrix)]));
    const [engine, alone] = [await createEngine({ threads }), await createEngine({ threads: 1 })];
    for (const format of FP4_FORMATS) {
      const inMode = packOurs(engine, engine.quantize(matrix.values, { shape: [n, k], format }));
      for (const mode of isRelaxed ? MODES : (["auto"] as const))
        contenders.set(
          `${format} ${mode}`,
          inMode(activationsOf(mode, format), (x, w) => multiply(engine, mode, x, w)),
        );
    }
    if (threads > 1 && isRelaxed) {
      const inMode = packOurs(alone, alone.quantize(matrix.values, { shape: [n, k], format: "mxfp4" }));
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
