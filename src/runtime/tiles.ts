// How threads share a job. This file and worker.ts are all that a worker runs.
//
// Every tile in a lane has a ticket, from one ever-rising sequence. The caller publishes a job by moving END on, and any
// thread claims a tile by moving NEXT on. A job is not replaced while it has tickets left, so a thread that wins a ticket
// knows that the description it has just read belongs to that ticket.

const WASM_KERNELS = [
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
  "multiplyFewRows",
  "transpose",
  "probe",
  "normalize",
  "mix",
  "gate",
  "route",
  "weighChoices",
  "remember",
  "attend",
  "mergeParts",
] as const;
export const KERNELS = [...WASM_KERNELS, "bundle"] as const;
export type KernelName = (typeof KERNELS)[number];
export type Kernel = (job: number, tile: number, scratch: number) => void;

/** Entries of the control array in a cache line. Words that threads fight over have one each. */
const LINE = 32;

/** Where each lane's fields begin in the control array. Workers serve the foreground first. */
export const FOREGROUND: number = LINE;
export const BACKGROUND: number = 4 * LINE;
export const Lane = {
  NEXT: 0,
  END: LINE,
  FIRST: LINE + 1,
  KERNEL: LINE + 2,
  RECORD: LINE + 3,
  ARENA: LINE + 4,
  /** How often that arena's memory has grown. */
  GROWTHS: LINE + 5,
  /** Changes when there is work for those who sleep on it. The foreground's rings for both lanes. */
  BELL: LINE + 6,
  SLEEPERS: 2 * LINE,
} as const;
/** Nonzero while the caller sleeps on a worker's state. */
export const CALLER_WAITS = 0;

/** A worker's state is one of these, or the lane in which it holds a tile, negated if the tile threw. */
export const IDLE = 0;
export const DISMISSED = 1;

/** The index of a worker's state. Workers count from 1, and the array ends with the last one's line. */
export function stateOf(worker: number): number {
  return (6 + worker) * LINE;
}

/** A thread's instance of the kernels over one memory. */
export interface Seat {
  readonly kernels: readonly Kernel[];
  readonly scratch: number;
}

/**
 * Several jobs as one. Its record is their number, then for each its kernel, its record and its number of tiles, all as
 * u32. Its tiles are theirs, in order.
 */
function bundleKernel(kernels: readonly Kernel[], memory: WebAssembly.Memory): Kernel {
  let words = new Uint32Array(0);
  return (record, tile, scratch) => {
    let at = record >>> 2;
    if (!(at + 3 * words[at] < words.length)) words = new Uint32Array(memory.buffer);
    for (; tile >= words[at + 3]; at += 3) tile -= words[at + 3];
    kernels[words[at + 1]](words[at + 2], tile, scratch);
  };
}

export function takeSeat(module: WebAssembly.Module, memory: WebAssembly.Memory, scratch: number): Seat {
  const { exports } = new WebAssembly.Instance(module, { env: { memory } });
  const kernels = WASM_KERNELS.map((name) => exports[name] as Kernel);
  return { kernels: [...kernels, bundleKernel(kernels, memory)], scratch };
}

export function nextTicket(control: Int32Array, lane: number): number | undefined {
  const ticket = Atomics.load(control, lane + Lane.NEXT);
  return ticket === Atomics.load(control, lane + Lane.END) ? undefined : ticket;
}

/** Runs a ticket's tile, unless another thread claims it first. */
export function tryTicket(control: Int32Array, lane: number, ticket: number, seat: Seat): void {
  const kernel = control[lane + Lane.KERNEL];
  const record = control[lane + Lane.RECORD];
  const tile = (ticket - control[lane + Lane.FIRST]) | 0;
  if (Atomics.compareExchange(control, lane + Lane.NEXT, ticket, ticket + 1) !== ticket) return;
  seat.kernels[kernel](record, tile, seat.scratch);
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
  readonly state: number;
  /** The lanes that it serves, the most urgent first. */
  readonly lanes: readonly number[];
  readonly spinMilliseconds: number;
}
