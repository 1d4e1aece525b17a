import type { KvCache } from "./kv-cache.ts";

/** Finished conversations whose caches are kept for another turn. */
const MOST_IDLE = 4;
/** A template may end a prompt with a few tokens that it leaves out of later turns. */
const OPENING_TOKENS = 4;

/** A model's KV caches: those in use, and the last few that were. */
export class Caches {
  readonly #create: () => KvCache;
  readonly #free: (cache: KvCache) => void;
  /** The oldest first. */
  readonly #idle: KvCache[] = [];
  /** Weak, as a generator that is dropped half way never gives its cache back. */
  readonly #lent = new Set<WeakRef<KvCache>>();
  #isClosed = false;

  constructor(create: () => KvCache, free: (cache: KvCache) => void) {
    this.#create = create;
    this.#free = free;
  }

  /** The one that holds the most of these tokens, unless that would waste over half of some other conversation. */
  take(tokens: readonly number[]): KvCache {
    const savings = this.#idle.map((cache) => {
      const shared = cache.sharedLength(tokens);
      const enough = Math.min(cache.tokens.length / 2, tokens.length, cache.promptTokens - OPENING_TOKENS);
      return shared >= enough ? shared : 0;
    });
    const best = Math.max(0, ...savings);
    const cache = best > 0 ? this.#idle.splice(savings.indexOf(best), 1)[0] : this.#create();
    cache.promptTokens = tokens.length;
    this.#lent.add(new WeakRef(cache));
    return cache;
  }

  giveBack(cache: KvCache, isWorthKeeping: boolean): void {
    for (const lent of this.#lent) if ((lent.deref() ?? cache) === cache) this.#lent.delete(lent);
    if (isWorthKeeping && !this.#isClosed) this.#idle.push(cache);
    else this.#free(cache);
    if (this.#idle.length > MOST_IDLE) this.#free(this.#idle.shift() as KvCache);
  }

  clear(): void {
    for (const cache of this.#idle.splice(0)) this.#free(cache);
  }

  close(): void {
    this.#isClosed = true;
    for (const lent of this.#lent) this.#idle.push(...[lent.deref() ?? []].flat());
    this.clear();
  }
}
