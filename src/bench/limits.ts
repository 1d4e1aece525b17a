// This machine's limits, as WebAssembly sees them, with all of an engine's threads running assembly/limits.ts.

import { Engine } from "../core/engine.ts";
import { Frame } from "../runtime/frame.ts";
import { Arithmetic, PROBE_STEPS, type Probe, writeProbe } from "../runtime/generated.ts";
import type { Pool } from "../runtime/pool.ts";
import type { Steps } from "../runtime/steps.ts";

/** Reading in GB/s, and multiply-adds in G/s for operands of each width. */
export interface Limits {
  readonly read: number;
  readonly f32: number;
  readonly int16: number;
  readonly int8: number;
}

/** Beyond most caches. */
export const UNCACHED_BYTES: number = 2 ** 28;
const TILES_PER_THREAD = 32;
const TURNS = 2 ** 16;

/** The best of `rounds`, since other work on the machine can only lower a limit. */
function* probeAll(pool: Pool, frame: Frame, isRelaxed: boolean, rounds: number): Steps<Limits> {
  const { arena } = frame;
  const tiles = TILES_PER_THREAD * pool.threads;
  const memory = frame.reserve(UNCACHED_BYTES);
  arena.bytes.fill(1, memory, memory + UNCACHED_BYTES);
  const bytes = 256 * Math.floor(UNCACHED_BYTES / tiles / 256);
  const multiplying = (
    limit: keyof Limits,
    arithmetic: number,
    lanes: number,
    takesNextSum = 0,
  ): [keyof Limits, Probe, number] => [
    limit,
    { memory, bytes: 0, arithmetic, turns: TURNS, takesNextSum },
    TURNS * PROBE_STEPS * lanes,
  ];
  const probes: [keyof Limits, Probe, workPerTile: number][] = [
    ["read", { memory, bytes, arithmetic: Arithmetic.Floats, turns: 0, takesNextSum: 0 }, bytes],
    multiplying("f32", Arithmetic.Floats, 4),
    multiplying("f32", Arithmetic.Floats, 4, 1),
    multiplying("int16", Arithmetic.Shorts, 8),
    ...(isRelaxed ? [Arithmetic.Bytes, Arithmetic.BytePairs].map((each) => multiplying("int8", each, 16)) : []),
  ];
  const best = { read: 0, f32: 0, int16: 0, int8: 0 };
  for (let round = 0; round < rounds; round++) {
    for (const [limit, probe, work] of probes) {
      const record = frame.put(writeProbe, probe);
      const began = performance.now();
      yield { arena, kernel: "probe", record, tiles, work: tiles * work, share: 0 };
      best[limit] = Math.max(best[limit], (tiles * work) / (performance.now() - began) / 1e6);
    }
  }
  return { ...best, int8: Math.max(best.int8, best.int16) };
}

export function measureLimits(engine: Engine, rounds: number): Limits {
  const { pool, arenas, kernels } = Engine.runtimeOf(engine);
  return pool.complete(() =>
    Frame.with(arenas[0], (frame) => probeAll(pool, frame, kernels.simd === "relaxed", rounds)),
  );
}
