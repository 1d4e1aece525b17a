// Puts the tokens that any callers are waiting on into the same steps.

import { engineDisposed } from "../runtime/background.ts";
import { nextTurn } from "../runtime/host.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Steps } from "../runtime/steps.ts";
import { type LogitReader, roomForTokens, type Segment, step } from "./decoder.ts";
import type { KvCache } from "./kv-cache.ts";
import type { Network } from "./weights.ts";

export interface Request {
  /** Whatever it holds that does not begin `tokens` is dropped. It has one request at a time. */
  readonly cache: KvCache;
  /** The whole sequence. It must stay unchanged meanwhile. */
  readonly tokens: readonly number[];
  /** The first position whose logits are read. */
  readonly firstWanted: number;
  readonly read: LogitReader;
  readonly signal: AbortSignal | undefined;
}

interface Waiting extends Request {
  /** The first token that is not done. It is found just before its first step, when nothing else is using the cache. */
  position?: number;
  settle(outcome?: { error: unknown }): void;
}

/** Jobs of up to 5 or 10 ms run on the calling thread too. Handing each to the workers alone would slow decoding. */
const BRIEF_WORK = 2 ** 27;

export class Scheduler {
  /** Sees the jobs of each step, to time them. */
  observe: ((steps: Steps) => Steps) | undefined;
  readonly #runtime: Runtime;
  readonly #network: Network;
  readonly #batchTokens: number;
  readonly #waiting = new Set<Waiting>();
  #isRunning = false;
  #stopped: Error | undefined;
  /** The step under way. */
  #step: { readonly requests: readonly Waiting[]; readonly ending: AbortController } | undefined;
  readonly #afterStep: (() => void)[] = [];

  constructor(runtime: Runtime, network: Network, batchTokens: number) {
    this.#runtime = runtime;
    this.#network = network;
    this.#batchTokens = Math.min(batchTokens, roomForTokens(network));
  }

  /** Resolves when the logits have been read. An abort rejects it at once. */
  run(request: Request): Promise<void> {
    const { signal } = request;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (this.#stopped) throw this.#stopped;
      const onAbort = (): void => waiting.settle({ error: signal?.reason });
      const waiting: Waiting = {
        ...request,
        settle: (outcome) => {
          signal?.removeEventListener("abort", onAbort);
          this.#waiting.delete(waiting);
          if (!outcome) return resolve();
          if (!this.#step?.requests.some((each) => this.#waiting.has(each))) this.#step?.ending.abort();
          reject(outcome.error);
        },
      };
      signal?.addEventListener("abort", onAbort);
      this.#waiting.add(waiting);
      if (!this.#isRunning) void this.#serve();
    });
  }

  /** Rejects every request, now and later. */
  stop(error: Error): void {
    this.#stopped = error;
    for (const waiting of this.#waiting) waiting.settle({ error });
  }

  /** Calls `free` as soon as no kernel can be using the memory. */
  whenStill(free: () => void): void {
    if (this.#step) this.#afterStep.push(free);
    else free();
  }

  async #serve(): Promise<void> {
    this.#isRunning = true;
    // In that turn, the callers of the last step ask for their next tokens.
    for (await nextTurn(); this.#waiting.size > 0; await nextTurn()) await this.#runStep(this.#chooseSegments());
    this.#isRunning = false;
  }

  /** Streams that want one token come first, and prompts fill the rest of the step, the oldest first. */
  #chooseSegments(): Map<Waiting, Segment> {
    const starts = [...this.#waiting].map((waiting) => {
      waiting.position ??= Math.min(waiting.cache.sharedLength(waiting.tokens), waiting.firstWanted);
      return { waiting, position: waiting.position, left: waiting.tokens.length - waiting.position };
    });
    const segments = new Map<Waiting, Segment>();
    let room = this.#batchTokens;
    for (const { waiting, position, left } of starts.sort((a, b) => Number(a.left > 1) - Number(b.left > 1))) {
      if (room === 0) break;
      const { cache, tokens, firstWanted, read } = waiting;
      const end = position + Math.min(left, room);
      try {
        if (this.#runtime.isDisposed) throw engineDisposed();
        cache.tokens.length = position;
        cache.reserve(tokens.length);
      } catch (error) {
        waiting.settle({ error });
        continue;
      }
      const wanted = Math.max(0, end - Math.max(position, firstWanted));
      segments.set(waiting, { cache, position, tokens: tokens.slice(position, end), wanted, read });
      room -= end - position;
    }
    return segments;
  }

  async #runStep(segments: Map<Waiting, Segment>): Promise<void> {
    if (segments.size === 0) return;
    const ending = new AbortController();
    this.#step = { requests: [...segments.keys()], ending };
    let tries = 0;
    const begin = (): Steps => {
      if (tries++ > 0) for (const { cache } of segments.values()) cache.relocate();
      const steps = step(this.#runtime, this.#network, [...segments.values()]);
      return this.observe?.(steps) ?? steps;
    };
    try {
      await this.#runtime.background.run(begin, { signal: ending.signal, briefWork: BRIEF_WORK });
      for (const [waiting, { cache, tokens }] of segments) {
        waiting.position = cache.tokens.push(...tokens);
        if (waiting.position === waiting.tokens.length) waiting.settle();
      }
    } catch (error) {
      for (const waiting of segments.keys()) waiting.settle({ error });
    }
    this.#step = undefined;
    for (const free of this.#afterStep.splice(0)) free();
  }
}
