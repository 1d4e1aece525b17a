import { compileKernels, type Simd } from "../runtime/binaries.ts";
import { coreCount, threadObstacle } from "../runtime/host.ts";
import { Recruits } from "../runtime/pool.ts";
import { ARENA_BYTES, Runtime } from "../runtime/runtime.ts";
import { TUNINGS, type Tuning, tuningFor } from "../runtime/tuning.ts";
import { checkChoice, checkInteger, checkOptions } from "./arguments.ts";
import { Engine } from "./engine.ts";
import { passesSelfTest } from "./self-test.ts";

export interface EngineOptions {
  /** Counts the caller. The default is the number of cores available, at most 8. */
  readonly threads?: number;
  /** `"auto"`, the default, is `"relaxed"` where that works. `"plain"` gives the same bits on every runtime and CPU. */
  readonly simd?: "auto" | Simd;
}

/** @internal What tests vary, to reach paths that their machine would not take. */
export interface Internals {
  readonly arenaBytes?: number;
  readonly tuning?: Tuning;
  readonly quickSubnormals?: boolean;
}

const DEFAULT_MAX_THREADS = 8;
const MAX_THREADS = 256;
const WHERE_RELAXED = "It works in Node 22 and later, Deno, Bun, Chrome 114 and Firefox 146.";

async function startRuntime(simd: Simd, threads: number, { arenaBytes = ARENA_BYTES }: Internals): Promise<Runtime> {
  return new Runtime({ simd, module: await compileKernels(simd, threads > 1), threads, arenaBytes });
}

/** What `testTuning` said of each module. The known faults are in code that is still cold, so it is asked once. */
const verdicts = new WeakMap<WebAssembly.Module, Tuning | undefined>();

/** The fastest tuning that gives right answers, or undefined if relaxed SIMD cannot be trusted. */
function testTuning(runtime: Runtime): Tuning | undefined {
  const works = (tuning: Tuning): boolean => {
    runtime.tuning = tuning;
    return passesSelfTest(new Engine(runtime, []));
  };
  if (!works(TUNINGS.onlyBytes)) return undefined;
  const fastest = tuningFor(runtime.module, runtime.arenas[0].memory);
  return fastest === TUNINGS.onlyBytes || works(fastest) ? fastest : TUNINGS.onlyBytes;
}

/** A runtime on the relaxed build, or the reason why there can be none. */
async function tryRelaxed(threads: number, internals: Internals): Promise<Runtime | string> {
  let runtime: Runtime;
  try {
    runtime = await startRuntime("relaxed", threads, internals);
  } catch (error) {
    if (error instanceof WebAssembly.CompileError) return "this runtime has no relaxed SIMD";
    throw error;
  }
  if (!verdicts.has(runtime.module)) verdicts.set(runtime.module, testTuning(runtime));
  const tuning = verdicts.get(runtime.module);
  if (tuning) {
    runtime.tuning = internals.tuning ?? tuning;
    return runtime;
  }
  runtime.dispose();
  return "this runtime gets wrong answers with relaxed SIMD";
}

async function chooseRuntime(
  simd: "auto" | Simd,
  threads: number,
  internals: Internals,
  notes: string[],
): Promise<Runtime> {
  if (simd !== "plain") {
    const relaxed = await tryRelaxed(threads, internals);
    if (typeof relaxed !== "string") return relaxed;
    if (simd === "relaxed") throw new RangeError(`simd must be "auto" or "plain": ${relaxed}. ${WHERE_RELAXED}`);
    notes.push(`Using the slower plain SIMD: ${relaxed}. ${WHERE_RELAXED}`);
  }
  return startRuntime("plain", threads, internals);
}

/** @internal */
export async function startEngine(options: EngineOptions, internals: Internals): Promise<Engine> {
  checkOptions("options", options, ["threads", "simd"]);
  const { threads: wanted = Math.min(coreCount(), DEFAULT_MAX_THREADS), simd = "auto" } = options;
  checkInteger("threads", wanted, 1, MAX_THREADS);
  checkChoice("simd", simd, ["auto", "plain", "relaxed"]);

  const notes: string[] = [];
  const obstacle = wanted > 1 ? threadObstacle() : undefined;
  if (obstacle) notes.push(`Running on one thread: ${obstacle}.`);
  const recruits = new Recruits(obstacle ? 0 : wanted - 1);
  try {
    const runtime = await chooseRuntime(simd, 1 + recruits.threads.length, internals, notes);
    runtime.quickSubnormals = internals.quickSubnormals;
    await runtime.pool.hire(recruits, runtime.arenas[0]);
    if (recruits.failure) {
      notes.push(
        `Running on ${runtime.pool.threads} of ${wanted} threads: a worker did not start (${recruits.failure}).`,
      );
    }
    return new Engine(runtime, notes);
  } catch (error) {
    recruits.dismiss();
    throw error;
  }
}

/**
 * Compiles the kernels and starts the worker threads.
 * @example
 * const engine = await createEngine();
 * const w = engine.quantize(weights, { shape: [4096, 4096], format: "mxfp4" });
 * const y = engine.matmul(x, w);
 */
export function createEngine(options: EngineOptions = {}): Promise<Engine> {
  return startEngine(options, {});
}
