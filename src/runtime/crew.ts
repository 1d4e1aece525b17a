import type { Arena } from "./arena.ts";
import { BUILD_ID } from "./generated.ts";
import { coreCount, startsThreadsSlowly, startThread, type Thread, tellCollector } from "./host.ts";
import { BACKGROUND, DISMISSED, FOREGROUND, Lane, type SeatMessage, stateOf } from "./tiles.ts";

/** Long enough to bridge the gap between one call and the next. Waking a sleeper costs tens of microseconds. */
const SPIN_MILLISECONDS = 0.25;
/** With more threads than cores, a spinning thread keeps a working one waiting. */
const CROWDED_SPIN_MILLISECONDS = 0.01;
/** How long workers may take to start, counted from the last one that did. */
const START_MILLISECONDS = 10_000;

export interface Member {
  /** From 1 up. It picks the worker's scratch memory. */
  readonly place: number;
  /** The index of its state in the control array. */
  readonly state: number;
  readonly thread: Thread;
  isReady: boolean;
}

/** An engine's workers, from their start to their end. */
export class Crew {
  readonly control: Int32Array;
  readonly spinMilliseconds: number;
  /** Threads that need scratch memory: the caller, the workers and the stand-in. */
  readonly places: number;
  members: readonly Member[] = [];
  /** Counts the caller, and not the stand-in. */
  threads = 1;
  /** Why there are fewer threads than were wanted. */
  note: string | undefined;
  /** Lanes in which a worker was lost while it held a tile. */
  readonly spoiled = new Set<number>();
  /** Called when a worker has started, has gone, or has left a background job. */
  onNews = (): void => {};
  readonly #wanted: number;
  readonly #url: string | URL | undefined;
  #seats: [WebAssembly.Module, Arena][] = [];
  #hasCalledStandIn = false;

  /** Starts the workers, which takes long enough to be done beside compiling the kernels. */
  constructor(threads: number, url?: string | URL) {
    this.#wanted = threads;
    this.#url = url;
    this.places = threads > 1 ? threads + 1 : 1;
    this.spinMilliseconds = threads > coreCount() ? CROWDED_SPIN_MILLISECONDS : SPIN_MILLISECONDS;
    this.control = new Int32Array(new (threads > 1 ? SharedArrayBuffer : ArrayBuffer)(4 * stateOf(this.places)));
    for (let place = 1; place < threads && this.note === undefined; place++) this.#recruit(place);
    if (startsThreadsSlowly()) this.callStandIn();
  }

  addArena(module: WebAssembly.Module, arena: Arena): void {
    this.#seats.push([module, arena]);
    for (const member of this.members) this.#introduce(member, module, arena);
  }

  /** Resolves when each worker has taken its seat in the first arena, or has been dismissed. */
  async muster(): Promise<void> {
    const isLate = (member: Member): boolean => !member.isReady;
    while (this.members.some(isLate)) {
      const timer = setTimeout(() => {
        for (const member of this.members.filter(isLate)) this.dismiss(member, "it gave no answer");
      }, START_MILLISECONDS);
      await this.news();
      clearTimeout(timer);
    }
  }

  news(): Promise<void> {
    return new Promise((resolve) => {
      this.onNews = resolve;
    });
  }

  /** Starts the worker that does the caller's share of background jobs, if that has not been tried yet. */
  callStandIn(): void {
    if (!this.#hasCalledStandIn && this.threads > 1) this.#recruit(this.#wanted);
    this.#hasCalledStandIn = true;
  }

  /** Wakes up to `count` workers that serve a lane. */
  ring(lane: number, count: number): void {
    const { control } = this;
    Atomics.add(control, lane + Lane.BELL, 1);
    if (Atomics.load(control, lane + Lane.SLEEPERS) > 0) Atomics.notify(control, lane + Lane.BELL, count);
    if (lane === BACKGROUND) this.ring(FOREGROUND, count);
  }

  dismiss(member: Member, cause: string): void {
    if (!this.members.includes(member)) return;
    this.#release([member]);
    this.#explain(`a worker ${member.isReady ? "was lost" : "did not start"} (${cause})`);
  }

  stop(): void {
    const bytes = this.#seats.reduce((sum, [, arena]) => sum + arena.bytes.length, 0);
    if (this.members.length > 0) this.#release(this.members).then(() => tellCollector(bytes));
    this.#seats = [];
  }

  #release(leaving: readonly Member[]): Promise<unknown> {
    for (const { state } of leaving) this.spoiled.add(Math.abs(Atomics.exchange(this.control, state, DISMISSED)));
    // Browsers take seconds to stop a worker that is asleep.
    this.ring(BACKGROUND, Infinity);
    this.#setMembers(this.members.filter((member) => !leaving.includes(member)));
    this.onNews();
    return Promise.allSettled(leaving.map(({ thread }) => thread.stop()));
  }

  #setMembers(members: readonly Member[]): void {
    this.members = members;
    this.threads = 1 + members.filter(({ place }) => place < this.#wanted).length;
  }

  #explain(event: string): void {
    const isWhole = this.threads === this.#wanted;
    const effect = isWhole
      ? "Async calls have one thread fewer"
      : `Running on ${this.threads} of ${this.#wanted} threads`;
    this.note = `${effect}: ${event}.`;
  }

  #recruit(place: number): void {
    let member: Member;
    try {
      const thread = startThread(this.#url, {
        onMessage: (message) => this.#hear(member, message),
        onFailure: (cause) => this.dismiss(member, cause),
      });
      member = { place, state: stateOf(place), thread, isReady: false };
    } catch (error) {
      this.#explain(`a worker did not start (${error})`);
      return;
    }
    this.#setMembers([...this.members, member]);
    for (const [module, arena] of this.#seats) this.#introduce(member, module, arena);
  }

  #hear(member: Member, message: unknown): void {
    if (!member.isReady && message !== BUILD_ID) this.dismiss(member, "workerUrl is not this version's worker.js");
    member.isReady = true;
    this.onNews();
  }

  #introduce(member: Member, module: WebAssembly.Module, arena: Arena): void {
    const message: SeatMessage = {
      control: this.control,
      module,
      memory: arena.memory,
      scratch: arena.scratch(member.place),
      state: member.state,
      lanes: member.place < this.#wanted ? [FOREGROUND, BACKGROUND] : [BACKGROUND],
      spinMilliseconds: this.spinMilliseconds,
    };
    try {
      member.thread.send(message);
    } catch (error) {
      this.dismiss(member, String(error));
    }
  }
}
