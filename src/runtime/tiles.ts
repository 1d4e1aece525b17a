// How threads share a job. This file and worker.ts are all that a worker runs.
//
// Every tile of every job has a ticket, from one ever-rising sequence. The caller publishes a job by moving END on, and
// any thread claims a tile by moving NEXT on. A job cannot end while a claimed tile is unfinished, so a thread that wins
// a ticket knows that the description it has just read belongs to that ticket.

export const KERNELS = [
  "encode",
  "decode",
  "survey",
  "weigh",
  "quantize",
  "dequantize",
  "importParts",
  "exportParts",
  "copyBlocks",
  "dotWithValues",
  "dotMatrices",
  "measureColumns",
  "prepare",
  "multiply",
] as const;
export type KernelName = (typeof KERNELS)[number];
export type Kernel = (job: number, tile: number, scratch: number) => void;

/** Indices into the shared Int32Array. Counters that threads fight over have a cache line each. */
export const Control = {
  NEXT: 0,
  DONE: 32,
  END: 64,
  FIRST: 65,
  KERNEL: 66,
  JOB: 67,
  ARENA: 68,
  /** How often that arena's memory has grown. */
  GROWTHS: 69,
  SLEEPERS: 96,
  CALLER_WAITS: 97,
  FAILED: 98,
  LENGTH: 128,
} as const;

/** A thread's instance of the kernels over one memory. */
export interface Seat {
  readonly memory: WebAssembly.Memory;
  readonly kernels: readonly Kernel[];
  readonly scratch: number;
  growths: number;
}

export function takeSeat(module: WebAssembly.Module, memory: WebAssembly.Memory, scratch: number): Seat {
  const { exports } = new WebAssembly.Instance(module, { env: { memory } });
  return { memory, kernels: KERNELS.map((name) => exports[name] as Kernel), scratch, growths: 0 };
}

/** Runs tiles until none is left. Returns false instead if the job is in an arena where the thread has no seat yet. */
export function runTiles(control: Int32Array, seats: readonly Seat[]): boolean {
  for (;;) {
    const ticket = Atomics.load(control, Control.NEXT);
    const end = Atomics.load(control, Control.END);
    if (ticket === end) return true;
    const seat = seats[Atomics.load(control, Control.ARENA)];
    if (seat === undefined) return false;
    if (Atomics.compareExchange(control, Control.NEXT, ticket, ticket + 1) !== ticket) continue;
    try {
      if (seat.growths !== control[Control.GROWTHS]) {
        // Engines that check bounds keep the memory's size per thread. This refreshes it.
        seat.memory.grow(0);
        seat.growths = control[Control.GROWTHS];
      }
      seat.kernels[control[Control.KERNEL]](control[Control.JOB], (ticket - control[Control.FIRST]) | 0, seat.scratch);
    } catch {
      Atomics.store(control, Control.FAILED, 1);
    }
    const isLast = ((Atomics.add(control, Control.DONE, 1) + 1) | 0) === end;
    if (isLast && Atomics.load(control, Control.CALLER_WAITS) !== 0) Atomics.notify(control, Control.DONE);
  }
}

/** Spins while `control[index]` is `value`, for about `milliseconds` at most. Returns whether it changed. */
export function spinWhile(control: Int32Array, index: number, value: number, milliseconds: number): boolean {
  let deadline = Infinity;
  for (let spins = 1; Atomics.load(control, index) === value; spins++) {
    if (spins % 512 !== 0) continue;
    const now = performance.now();
    if (now > deadline) return false;
    deadline = Math.min(deadline, now + milliseconds);
  }
  return true;
}

/** Sent to a worker for each arena, in order. */
export interface SeatMessage {
  readonly control: Int32Array;
  readonly module: WebAssembly.Module;
  readonly memory: WebAssembly.Memory;
  readonly scratch: number;
  readonly spinMilliseconds: number;
}
