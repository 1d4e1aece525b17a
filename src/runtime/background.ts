import { nextTurn } from "./host.ts";
import { PATIENCE_TICKS, type Pool, SILENT, TICK_MILLISECONDS } from "./pool.ts";
import type { Job, Steps } from "./steps.ts";
import { BACKGROUND } from "./tiles.ts";

export interface AsyncOptions {
  /** Ends the call early. It then rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
  /** Takes the share of the work that is done, which rises from 0 to 1. If it throws, the call rejects. */
  readonly onProgress?: ((share: number) => void) | undefined;
}

/** How long the calling thread works before its event loop has a turn. */
const SLICE_MILLISECONDS = 4;
/** For each thread, the `work` of a job that takes a millisecond or so. Handing it over and back would add a tenth. */
const BRIEF_WORK = 2 ** 24;

export interface CallOptions extends AsyncOptions {
  /** In place of `BRIEF_WORK`, for a call of many jobs whose speed matters more than the event loop's. */
  readonly briefWork?: number;
}

export function engineDisposed(): TypeError {
  return new TypeError("the engine has been disposed of");
}

/** An async call, from when it is made until it settles. */
class Call {
  /** The share of its finished jobs. */
  done = 0;
  /** Why it must end, if it is not its signal. */
  stopped: Error | undefined;
  /** Ends its wait in the queue. */
  wake = (): void => {};
  readonly options: CallOptions;
  #reported = -1;

  constructor(options: CallOptions) {
    this.options = options;
  }

  check(): void {
    this.options.signal?.throwIfAborted();
    if (this.stopped) throw this.stopped;
  }

  /** Throws if the call must end, before or because of what the listener does. */
  report(share: number): void {
    const { onProgress } = this.options;
    this.check();
    if (share <= this.#reported || !onProgress) return;
    this.#reported = share;
    onProgress(share);
    this.check();
  }
}

/**
 * Runs async calls, one after another in the order that they were made. Synchronous calls may come between any two steps,
 * and end before the next, so working memory is still a stack.
 */
export class Background {
  readonly #pool: Pool;
  /** The first is running. */
  readonly #calls = new Set<Call>();
  /** It keeps the process alive, and notices aborts and silent workers. */
  #ticker: ReturnType<typeof setInterval> | undefined;
  #sliceEnd = 0;
  #stillTicks = 0;

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  /** `discard` gets a result that was finished, if the call then fails after all. */
  async run<Result>(
    begin: () => Steps<Result>,
    options: CallOptions,
    discard?: (result: Result) => void,
  ): Promise<Result> {
    const call = new Call(options);
    let finished: IteratorReturnResult<Result> | undefined;
    call.check();
    this.#calls.add(call);
    this.#ticker ??= setInterval(() => this.#tick(), TICK_MILLISECONDS);
    try {
      await new Promise<void>((resolve) => {
        call.wake = resolve;
        if (this.#calls.size === 1) resolve();
      });
      call.report(0);
      while (!finished) finished = await this.#attempt(begin(), call);
      call.report(1);
      return finished.value;
    } catch (error) {
      if (finished) discard?.(finished.value);
      throw error;
    } finally {
      this.#leave(call);
    }
  }

  /** Rejects every call. */
  stop(): void {
    for (const call of this.#calls) {
      call.stopped = engineDisposed();
      call.wake();
    }
  }

  #leave(call: Call): void {
    this.#calls.delete(call);
    const [first] = this.#calls;
    if (first) {
      first.wake();
    } else {
      clearInterval(this.#ticker);
      this.#ticker = undefined;
    }
  }

  /** Signals are polled, as Node warns of a leak when many calls listen to one. */
  #tick(): void {
    for (const call of this.#calls) if (call.options.signal?.aborted) call.wake();
    this.#stillTicks++;
    this.#pool.crew.onNews();
  }

  /** Resolves to undefined if a worker was lost. */
  async #attempt<Result>(steps: Steps<Result>, call: Call): Promise<IteratorReturnResult<Result> | undefined> {
    const { briefWork = BRIEF_WORK * this.#pool.threads } = call.options;
    call.done = 0;
    try {
      for (;;) {
        if (performance.now() > this.#sliceEnd) await this.#pause(call, call.done);
        call.check();
        const step = steps.next();
        if (step.done) return step;
        const job = step.value;
        if (job && !(job.work <= briefWork ? this.#pool.run(job) : await this.#runLong(job, call))) return undefined;
        call.done += job?.share ?? 0;
      }
    } finally {
      steps.return(undefined as Result);
    }
  }

  async #pause(call: Call, done: number): Promise<void> {
    // Only a finished call reports 1.
    call.report(Math.min(done, 0.999));
    await nextTurn();
    this.#sliceEnd = performance.now() + SLICE_MILLISECONDS;
  }

  /** The workers run the job, or if there are none the caller does, in slices. Returns whether every tile was done. */
  async #runLong(job: Job, call: Call): Promise<boolean> {
    const pool = this.#pool;
    pool.crew.callStandIn();
    pool.publish(BACKGROUND, job);
    this.#stillTicks = 0;
    let isWhole: boolean;
    try {
      job.meanwhile?.();
      for (
        let left = pool.unclaimedTiles(BACKGROUND), before = left;
        left > 0;
        left = pool.unclaimedTiles(BACKGROUND)
      ) {
        if (left < before) this.#stillTicks = 0;
        before = left;
        if (performance.now() > this.#sliceEnd) await this.#pause(call, call.done + job.share * (1 - left / job.tiles));
        else if (pool.threads === 1) pool.runTile(BACKGROUND);
        else if (this.#stillTicks < PATIENCE_TICKS) await pool.crew.news();
        else for (const member of pool.crew.members) pool.crew.dismiss(member, SILENT);
        call.check();
      }
    } finally {
      pool.cancel(BACKGROUND);
      await this.#awaitHolders();
      isWhole = pool.close(BACKGROUND, job);
    }
    return isWhole;
  }

  async #awaitHolders(): Promise<void> {
    const pool = this.#pool;
    this.#stillTicks = 0;
    for (let holders = pool.holders(BACKGROUND); holders.length > 0; holders = pool.holders(BACKGROUND)) {
      if (this.#stillTicks < PATIENCE_TICKS) await pool.crew.news();
      else pool.crew.dismiss(holders[0], SILENT);
    }
  }
}
