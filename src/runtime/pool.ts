import type { Arena } from "./arena.ts";
import { coreCount, mayBlock, startThread, type Thread } from "./host.ts";
import {
  Control,
  KERNELS,
  type KernelName,
  runTiles,
  type Seat,
  type SeatMessage,
  spinWhile,
  takeSeat,
} from "./tiles.ts";

/** Long enough to bridge the gap between one call and the next. Waking a sleeper costs tens of microseconds. */
const SPIN_MILLISECONDS = 0.25;
/** With more threads than cores, a spinning thread keeps a working one waiting. */
const CROWDED_SPIN_MILLISECONDS = 0.01;

/** Workers that are starting, and have no kernels yet. Starting them first hides most of the time it takes. */
export class Recruits {
  readonly threads: Thread[] = [];
  failure: unknown;

  constructor(count: number) {
    try {
      while (this.threads.length < count) {
        const thread = startThread();
        thread.ready.catch((error) => {
          this.failure = error;
        });
        this.threads.push(thread);
      }
    } catch (error) {
      this.failure = error;
    }
  }

  dismiss(): void {
    for (const thread of this.threads) thread.stop();
  }
}

/** Runs the tiles of one job at a time, on the calling thread and any workers. */
export class Pool {
  readonly #module: WebAssembly.Module;
  readonly #seats: Seat[] = [];
  #workers: Thread[] = [];
  #control: Int32Array = new Int32Array(0);
  #spinMilliseconds = SPIN_MILLISECONDS;

  constructor(module: WebAssembly.Module) {
    this.#module = module;
  }

  get threads(): number {
    return 1 + this.#workers.length;
  }

  /** Takes on those recruits that start. The pool must know just `firstArena`. */
  async hire(recruits: Recruits, firstArena: Arena): Promise<void> {
    if (recruits.threads.length === 0) return;
    this.#control = new Int32Array(new SharedArrayBuffer(4 * Control.LENGTH));
    if (recruits.threads.length >= coreCount()) this.#spinMilliseconds = CROWDED_SPIN_MILLISECONDS;
    this.#workers = [...recruits.threads];
    this.#introduce(firstArena);
    const outcomes = await Promise.allSettled(this.#workers.map((worker) => worker.ready));
    this.#workers = this.#workers.filter((_, index) => outcomes[index].status === "fulfilled");
  }

  addArena(arena: Arena): void {
    this.#seats.push(takeSeat(this.#module, arena.memory, arena.scratch(0)));
    this.#introduce(arena);
  }

  /** Returns when every tile is done. The caller runs `meanwhile` while the workers begin, then takes its share. */
  run(arena: Arena, name: KernelName, job: number, tiles: number, meanwhile?: () => void): void {
    const kernel = KERNELS.indexOf(name);
    if (this.#workers.length === 0 || (tiles === 1 && !meanwhile)) {
      const { kernels, scratch } = this.#seats[arena.index];
      for (let tile = 0; tile < tiles; tile++) kernels[kernel](job, tile, scratch);
      meanwhile?.();
      return;
    }
    const control = this.#control;
    const end = (control[Control.END] + tiles) | 0;
    control[Control.FIRST] = control[Control.END];
    control[Control.KERNEL] = kernel;
    control[Control.JOB] = job;
    control[Control.GROWTHS] = arena.growths;
    Atomics.store(control, Control.ARENA, arena.index);
    Atomics.store(control, Control.END, end);
    if (Atomics.load(control, Control.SLEEPERS) > 0) Atomics.notify(control, Control.END, tiles);
    try {
      meanwhile?.();
    } finally {
      runTiles(control, this.#seats);
      this.#awaitTiles(end);
    }
    if (Atomics.exchange(control, Control.FAILED, 0) !== 0) throw new Error(`the ${name} kernel failed`);
  }

  stop(): void {
    for (const worker of this.#workers) worker.stop();
    this.#workers = [];
    this.#seats.length = 0;
  }

  #introduce(arena: Arena): void {
    this.#workers.forEach((worker, index) => {
      const message: SeatMessage = {
        control: this.#control,
        module: this.#module,
        memory: arena.memory,
        scratch: arena.scratch(1 + index),
        spinMilliseconds: this.#spinMilliseconds,
      };
      worker.send(message);
    });
  }

  #awaitTiles(end: number): void {
    const control = this.#control;
    for (let done = Atomics.load(control, Control.DONE); done !== end; done = Atomics.load(control, Control.DONE)) {
      if (spinWhile(control, Control.DONE, done, this.#spinMilliseconds) || !mayBlock()) continue;
      Atomics.store(control, Control.CALLER_WAITS, 1);
      Atomics.wait(control, Control.DONE, done);
      Atomics.store(control, Control.CALLER_WAITS, 0);
    }
  }
}
