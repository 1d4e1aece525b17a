import { Arena, OutOfMemory } from "../runtime/arena.ts";
import { compileKernels, identifyKernels, type Kernels, type Simd } from "../runtime/binaries.ts";
import { Crew } from "../runtime/crew.ts";
import { coreCount, threadObstacle } from "../runtime/host.ts";
import { LEAST_ARENA_BYTES, MOST_ARENA_BYTES, Runtime } from "../runtime/runtime.ts";
import { TUNINGS, type Tuning } from "../runtime/tuning.ts";
import { checkChoice, checkInteger, checkOptions, outOfRange, wrongType } from "./arguments.ts";
import { Engine } from "./engine.ts";
import { trustedTuning } from "./self-test.ts";

export interface EngineOptions {
  /** Counts the caller. The default is the number of cores available, at most 8. */
  readonly threads?: number | undefined;
  /** `"auto"`, the default, is `"relaxed"` where that works. `"plain"` gives the same bits on every runtime and CPU. */
  readonly simd?: "auto" | Simd | undefined;
  /** One of the package's .wasm files, compiled: for hosts that forbid compiling bytes. */
  readonly module?: (WebAssembly.Module & object) | undefined;
  /** Where the package's worker.js is served: for a content security policy that forbids `blob:` workers. */
  readonly workerUrl?: string | URL | undefined;
  /** The most that each of the engine's memories may grow to, from 16 MiB to the default of 4 GiB. */
  readonly memoryBytes?: number | undefined;
}

/** @internal What tests vary, to reach paths that their machine would not take. */
export interface Internals {
  readonly tuning?: Tuning;
  readonly quickSubnormals?: boolean;
}

const DEFAULT_MAX_THREADS = 8;
export const MAX_THREADS = 256;
const WHERE_RELAXED = "It works in Node 22 and later, Deno, Bun, Chrome 114 and Firefox 146.";

/** Checked options. */
interface Plan {
  readonly threads: number;
  readonly simd: "auto" | Simd;
  readonly given: Kernels | undefined;
  readonly workerUrl: string | URL | undefined;
  readonly memoryBytes: number;
}

export function defaultThreads(): number {
  return Math.min(coreCount(), DEFAULT_MAX_THREADS);
}

function checkModule(module: unknown, simd: "auto" | Simd): Kernels {
  if (!(module instanceof WebAssembly.Module)) throw wrongType("module", "a WebAssembly.Module", module);
  const kernels = identifyKernels(module);
  if (!kernels) throw new RangeError("module must be compiled from one of this version's narrowfloat/wasm/ files");
  if (simd !== "auto" && simd !== kernels.simd)
    throw outOfRange("simd", `"auto" or that of module, "${kernels.simd}"`, simd);
  return kernels;
}

function checkEngineOptions(options: EngineOptions): Plan {
  checkOptions("options", options, ["threads", "simd", "module", "workerUrl", "memoryBytes"]);
  const { threads = defaultThreads(), simd = "auto", module, workerUrl } = options;
  const { memoryBytes = MOST_ARENA_BYTES } = options;
  checkInteger("threads", threads, 1, MAX_THREADS);
  checkChoice("simd", simd, ["auto", "plain", "relaxed"]);
  checkInteger("memoryBytes", memoryBytes, LEAST_ARENA_BYTES, MOST_ARENA_BYTES);
  const least = 2 * Arena.overhead(threads + 1);
  if (memoryBytes < least) throw outOfRange("memoryBytes", `at least ${least} for ${threads} threads`, memoryBytes);
  if (workerUrl !== undefined && typeof workerUrl !== "string" && !(workerUrl instanceof URL))
    throw wrongType("workerUrl", "a string or a URL", workerUrl);
  return { threads, simd, given: module === undefined ? undefined : checkModule(module, simd), workerUrl, memoryBytes };
}

function cannotCompile(cause: unknown): never {
  throw new Error(
    `the kernels could not be compiled. They need WebAssembly SIMD, and under a content security policy script-src 'wasm-unsafe-eval'. Where bytes cannot be compiled, pass the module option (${cause})`,
    { cause },
  );
}

/** The fastest kernels that the plan allows and that give right answers here. */
async function chooseKernels({ simd, given }: Plan, isShared: boolean, notes: string[]): Promise<[Kernels, Tuning]> {
  if ((given?.simd ?? simd) !== "plain") {
    const relaxed = given ?? (await compileKernels("relaxed", isShared).catch(() => undefined));
    const tuning = relaxed && trustedTuning(relaxed);
    if (tuning) return [relaxed, tuning];
    const fault = `this runtime ${relaxed ? "gets wrong answers with" : "has no"} relaxed SIMD. ${WHERE_RELAXED}`;
    if (given) throw new RangeError(`module must be a plain one: ${fault}`);
    if (simd === "relaxed") throw new RangeError(`simd must be "auto" or "plain": ${fault}`);
    notes.push(`Using the slower plain SIMD: ${fault}`);
  }
  return [given ?? (await compileKernels("plain", isShared).catch(cannotCompile)), TUNINGS.plain];
}

/** `obstacle` is why there can be no workers, if that is so. */
async function assemble(plan: Plan, obstacle: string | undefined, internals: Internals): Promise<Engine> {
  const notes = obstacle ? [`Running on one thread: ${obstacle}.`] : [];
  const crew = new Crew(obstacle ? 1 : plan.threads, plan.workerUrl);
  try {
    const [kernels, tuning] = await chooseKernels(plan, crew.threads > 1, notes);
    const runtime = new Runtime(kernels, crew, plan.memoryBytes);
    runtime.tuning = internals.tuning ?? tuning;
    runtime.quickSubnormals = internals.quickSubnormals;
    await crew.muster();
    return new Engine(runtime, notes);
  } catch (error) {
    crew.stop();
    throw error;
  }
}

/** @internal */
export async function startEngine(options: EngineOptions, internals: Internals): Promise<Engine> {
  const plan = checkEngineOptions(options);
  if (plan.threads === 1) return assemble(plan, undefined, internals);
  const isUnshared = plan.given?.isShared === false;
  const obstacle = threadObstacle() ?? (isUnshared ? "module is not one of the -threads.wasm files" : undefined);
  try {
    return await assemble(plan, obstacle, internals);
  } catch (error) {
    if (!(error instanceof OutOfMemory) || obstacle) throw error;
    return assemble(plan, `there is no shared memory for ${plan.threads} threads`, internals);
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
