/** Tokens that are decoded again with each new one, as a token's text may depend on those before it. */
const CONTEXT_TOKENS = 4;
/** A character takes at most four tokens. A longer run of bytes that make none is let out as it is. */
const MOST_HELD_TOKENS = 8;

/** Turns tokens into pieces of text. It holds back half a character, and whatever may be the start of a stop text. */
export class TextStream {
  hasStopped = false;
  readonly #decode: (ids: readonly number[]) => string;
  readonly #stops: readonly string[];
  #before: readonly number[];
  #heldTokens: number[] = [];
  #heldText = "";

  constructor(decode: (ids: readonly number[]) => string, prompt: readonly number[], stops: readonly string[]) {
    this.#decode = decode;
    this.#before = prompt.slice(-CONTEXT_TOKENS);
    this.#stops = stops;
  }

  add(token: number): string {
    this.#heldTokens.push(token);
    const text = this.#newText();
    if (text.endsWith("\ufffd") && this.#heldTokens.length < MOST_HELD_TOKENS) return "";
    this.#before = this.#heldTokens;
    this.#heldTokens = [];
    return this.#release(text, false);
  }

  /** What was held back, but for a character that was cut short. */
  end(): string {
    return this.hasStopped ? "" : this.#release(this.#newText().replace(/\ufffd+$/, ""), true);
  }

  #newText(): string {
    const [before, all] = [this.#before, [...this.#before, ...this.#heldTokens]].map(this.#decode);
    return all.startsWith(before) ? all.slice(before.length) : this.#decode(this.#heldTokens);
  }

  #release(more: string, isLast: boolean): string {
    const text = this.#heldText + more;
    const stop = Math.min(...this.#stops.map((each) => text.indexOf(each)).filter((index) => index >= 0));
    this.hasStopped = stop < Infinity;
    if (this.hasStopped || isLast) return text.slice(0, stop);
    let free = 0;
    while (free < text.length && !this.#stops.some((each) => each.startsWith(text.slice(free)))) free++;
    this.#heldText = text.slice(free);
    return text.slice(0, free);
  }
}
