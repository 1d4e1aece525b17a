import type { Arena } from "./arena.ts";
import type { Crew, Member } from "./crew.ts";
import { mayBlock } from "./host.ts";
import type { Job, Steps } from "./steps.ts";
import {
  CALLER_WAITS,
  FOREGROUND,
  KERNELS,
  Lane,
  nextTicket,
  type Seat,
  spinWhile,
  takeSeat,
  tryTicket,
} from "./tiles.ts";

/**
 * A worker is given up for dead when a job has stood still for this long. Tiles take milliseconds. The time is counted in
 * ticks, so that a process that was suspended blames no one.
 */
export const PATIENCE_TICKS = 300;
export const TICK_MILLISECONDS = 10;
export const SILENT = "it stopped answering";

/** Shares the tiles of jobs between the calling thread and the crew. Each lane holds one job at a time. */
export class Pool {
  readonly crew: Crew;
  readonly #module: WebAssembly.Module;
  readonly #control: Int32Array;
  readonly #seats: Seat[] = [];

  constructor(module: WebAssembly.Module, crew: Crew) {
    this.#module = module;
    this.crew = crew;
    this.#control = crew.control;
  }

  get threads(): number {
    return this.crew.threads;
  }

  addArena(arena: Arena): void {
    this.#seats.push(takeSeat(this.#module, arena.memory, arena.scratch(0)));
    this.crew.addArena(this.#module, arena);
  }

  stop(): void {
    this.crew.stop();
    this.#seats.length = 0;
  }

  /** Runs a call to its end, and again from its beginning if it loses a worker. */
  complete<Result>(begin: () => Steps<Result>): Result {
    for (;;) {
      const steps = begin();
      let step = steps.next();
      try {
        while (!step.done && (step.value === undefined || this.run(step.value))) step = steps.next();
        if (step.done) return step.value;
      } finally {
        if (!step.done) steps.return(undefined as Result);
      }
    }
  }

  /** Runs a job in the foreground, with the caller taking its share. Returns whether every tile was done. */
  run(job: Job): boolean {
    const { tiles, meanwhile } = job;
    if (this.threads === 1 || (tiles === 1 && !meanwhile)) {
      const { kernels, scratch } = this.#seats[job.arena.index];
      const kernel = kernels[KERNELS.indexOf(job.kernel)];
      for (let tile = 0; tile < tiles; tile++) kernel(job.record, tile, scratch);
      meanwhile?.();
      return true;
    }
    this.publish(FOREGROUND, job);
    let isWhole: boolean;
    try {
      meanwhile?.();
      while (this.runTile(FOREGROUND));
    } finally {
      this.cancel(FOREGROUND);
      for (const member of this.crew.members) this.#awaitTile(member);
      isWhole = this.close(FOREGROUND, job);
    }
    return isWhole;
  }

  publish(lane: number, { arena, kernel, record, tiles }: Job): void {
    const control = this.#control;
    const first = control[lane + Lane.END];
    if (this.crew.spoiled.size > 0) this.crew.spoiled.delete(lane);
    control[lane + Lane.FIRST] = first;
    control[lane + Lane.KERNEL] = KERNELS.indexOf(kernel);
    control[lane + Lane.RECORD] = record;
    control[lane + Lane.GROWTHS] = arena.growths;
    Atomics.store(control, lane + Lane.ARENA, arena.index);
    Atomics.store(control, lane + Lane.END, first + tiles);
    this.crew.ring(lane, tiles);
  }

  /** Tries for a tile on the calling thread. Returns false if none was left. */
  runTile(lane: number): boolean {
    const control = this.#control;
    const ticket = nextTicket(control, lane);
    if (ticket !== undefined) tryTicket(control, lane, ticket, this.#seats[control[lane + Lane.ARENA]]);
    return ticket !== undefined;
  }

  unclaimedTiles(lane: number): number {
    return (this.#control[lane + Lane.END] - Atomics.load(this.#control, lane + Lane.NEXT)) | 0;
  }

  /** Withdraws the tiles that no thread has claimed. */
  cancel(lane: number): void {
    if (this.unclaimedTiles(lane) > 0) Atomics.store(this.#control, lane + Lane.NEXT, this.#control[lane + Lane.END]);
  }

  holders(lane: number): Member[] {
    return this.crew.members.filter(({ state }) => Math.abs(Atomics.load(this.#control, state)) === lane);
  }

  /** Ends a job that no member is at work on. Returns whether every tile that was claimed was done. */
  close(lane: number, { arena }: Job): boolean {
    if (!this.crew.spoiled.has(lane)) return true;
    arena.quarantine();
    return false;
  }

  #awaitTile(member: Member): void {
    const control = this.#control;
    const { state } = member;
    if (!spinWhile(control, state, FOREGROUND, this.crew.spinMilliseconds)) {
      Atomics.store(control, CALLER_WAITS, 1);
      for (let tick = 0; tick < PATIENCE_TICKS && Atomics.load(control, state) === FOREGROUND; tick++) {
        if (mayBlock()) Atomics.wait(control, state, FOREGROUND, TICK_MILLISECONDS);
        else spinWhile(control, state, FOREGROUND, TICK_MILLISECONDS);
        if (tick === PATIENCE_TICKS - 1) this.crew.dismiss(member, SILENT);
      }
      Atomics.store(control, CALLER_WAITS, 0);
    }
    if (Atomics.load(control, state) === -FOREGROUND) this.crew.dismiss(member, "it threw an error");
  }
}
