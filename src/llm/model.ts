import { CheckpointError } from "../checkpoint/errors.ts";
import type { ModelType } from "../checkpoint/models/architecture.ts";
import { checkAsyncOptions, checkOptions, newArray, outOfRange, wrongType } from "../core/arguments.ts";
import { FORMATS } from "../formats/formats.ts";
import type { Activations } from "../index.ts";
import { engineDisposed } from "../runtime/background.ts";
import { PAGE_POSITIONS } from "../runtime/generated.ts";
import { DISPOSE } from "../runtime/host.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { Caches } from "./caches.ts";
import type { LogitReader } from "./decoder.ts";
import { type Generation, type GenerationStats, generateTokens, withStats } from "./generation.ts";
import { KvCache, type KvCacheFormat, pageBytesOf } from "./kv-cache.ts";
import type { Language } from "./language.ts";
import type { WeightStore } from "./network.ts";
import {
  checkGenerateOptions,
  checkMessages,
  checkTokenIds,
  type GenerateOptions,
  isConversation,
  type Plan,
  type Prompt,
  tooLong,
} from "./options.ts";
import { Scheduler } from "./scheduler.ts";
import { TextStream } from "./text-stream.ts";
import { type Message, Tokenizer } from "./tokenizer.ts";
import type { Network } from "./weights.ts";

export interface ModelInfo {
  readonly architecture: ModelType;
  readonly vocabulary: number;
  /** The most tokens in a sequence. */
  readonly context: number;
  readonly weightBytes: number;
  /** How many matrices are in each format. */
  readonly formats: Readonly<Record<string, number>>;
  readonly activations: Activations;
  readonly kvCache: KvCacheFormat;
  readonly cacheBytesPerToken: number;
  readonly hasTokenizer: boolean;
  readonly hasChatTemplate: boolean;
  /** Matrices that were left out of the format, and recommendations for generating that are not followed. */
  readonly notes: readonly string[];
}

/** @internal */
export interface ModelParts extends Pick<ModelInfo, "activations" | "kvCache" | "notes"> {
  readonly runtime: Runtime;
  readonly network: Network;
  readonly store: WeightStore;
  readonly language: Language;
  readonly batchTokens: number;
}

/** Real text averages under ten. With more characters for each token of context, a prompt is refused untokenized. */
const MOST_CHARACTERS_PER_TOKEN = 64;

function modelDisposed(): TypeError {
  return new TypeError("the model has been disposed of");
}

/** A language model in an engine's memory. `loadModel` makes one. Calls that overlap share its steps. */
export class Model {
  readonly info: ModelInfo;
  /** @internal */
  readonly scheduler: Scheduler;
  readonly #parts: ModelParts;
  readonly #caches: Caches;
  #isDisposed = false;

  /** @internal */
  constructor(parts: ModelParts) {
    const { runtime, network, store, language, activations, kvCache, notes } = parts;
    const { architecture } = network;
    const { element } = FORMATS[kvCache];
    this.#parts = parts;
    this.scheduler = new Scheduler(runtime, network, parts.batchTokens);
    this.#caches = new Caches(
      () => new KvCache(runtime, architecture, element),
      (cache) => this.scheduler.whenStill(() => cache.free()),
    );
    const formats: Record<string, number> = {};
    for (const { format } of store.tensors.values()) formats[format] = (formats[format] ?? 0) + 1;
    const { type, vocabulary, context, layers, keyHeads } = architecture;
    this.info = Object.freeze({
      architecture: type,
      vocabulary,
      context,
      weightBytes: store.bytes,
      formats,
      activations,
      kvCache,
      cacheBytesPerToken: (layers * keyHeads * pageBytesOf(architecture, element)) / PAGE_POSITIONS,
      hasTokenizer: language.tokenizer instanceof Tokenizer,
      hasChatTemplate: language.tokenizer instanceof Tokenizer && language.tokenizer.hasTemplate,
      notes,
    });
  }

  /** What the model expects after each token, as `[tokens, vocabulary]`. It needs no tokenizer. */
  async logits(tokenIds: ArrayLike<number>, options: Pick<GenerateOptions, "signal"> = {}): Promise<Float32Array> {
    this.#checkAlive();
    checkOptions("options", options, ["signal"]);
    const { signal } = checkAsyncOptions(options);
    const tokens = this.#checkSequence("tokenIds", tokenIds);
    const { vocabulary } = this.info;
    const all = newArray("Float32Array", tokens.length * vocabulary, () => `for ${tokens.length} tokens' logits`);
    if (tokens.length === 0) return all;
    const read: LogitReader = function* (space, logits, position) {
      all.set(space.view(logits), position * vocabulary);
      yield;
    };
    const cache = this.#caches.take([]);
    try {
      await this.scheduler.run({ cache, tokens, firstWanted: 0, read, signal });
      return all;
    } finally {
      this.#caches.giveBack(cache, false);
    }
  }

  /**
   * Streams a text's continuation, or the answer to a conversation.
   * @example for await (const text of model.generate([{ role: "user", content: "Hello" }])) process.stdout.write(text);
   */
  generate(prompt: Prompt, options: GenerateOptions = {}): Generation<string> {
    return withStats((stats) => this.#texts(prompt, options, stats));
  }

  /** The same as token ids. Given ids, it needs no tokenizer. */
  generateTokens(prompt: Prompt, options: GenerateOptions = {}): Generation<number> {
    return withStats((stats) => this.#ids(prompt, options, stats));
  }

  /** The token ids that `generate` would make of a text or a conversation. */
  tokenize(prompt: string | readonly Message[]): number[] {
    if (isConversation(prompt)) checkMessages(prompt);
    else if (typeof prompt !== "string")
      throw wrongType("prompt", "a string, or messages such as [{ role, content }]", prompt);
    const ids = typeof prompt === "string" ? this.#tokenizer.encode(prompt) : this.#tokenizer.encodeChat(prompt);
    if (ids.every((id) => id < this.info.vocabulary)) return ids;
    throw new CheckpointError(`the model's tokenizer gives tokens that are not among its ${this.info.vocabulary}`);
  }

  detokenize(tokenIds: ArrayLike<number>): string {
    return this.#tokenizer.decode(checkTokenIds("tokenIds", tokenIds, this.#parts.network.architecture));
  }

  /** Frees the caches that are kept from finished conversations. */
  clearCache(): void {
    this.#caches.clear();
  }

  /** Ends pending calls with an error, and frees the weights and caches. The engine stays as it is. */
  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    this.scheduler.stop(modelDisposed());
    this.#caches.close();
    this.scheduler.whenStill(() => this.#parts.store.free());
  }

  [DISPOSE](): void {
    this.dispose();
  }

  get #tokenizer(): Tokenizer {
    const { tokenizer } = this.#parts.language;
    if (tokenizer instanceof Tokenizer) return tokenizer;
    throw tokenizer;
  }

  #checkAlive(): void {
    if (this.#isDisposed) throw modelDisposed();
    if (this.#parts.runtime.isDisposed) throw engineDisposed();
  }

  #checkSequence(name: string, ids: ArrayLike<number>): number[] {
    const { architecture } = this.#parts.network;
    if (typeof ids === "object" && ids?.length > architecture.context) throw tooLong(name, ids.length, architecture);
    return checkTokenIds(name, ids, architecture);
  }

  #check(prompt: Prompt, options: GenerateOptions): [tokens: number[], Plan] {
    this.#checkAlive();
    const { network, language } = this.#parts;
    const { architecture } = network;
    const plan = checkGenerateOptions(options, architecture, language);
    const isText = typeof prompt === "string" || isConversation(prompt);
    if (!isText && !Array.isArray(prompt) && !ArrayBuffer.isView(prompt))
      throw wrongType("prompt", "a string, messages such as [{ role, content }], or token ids", prompt);
    const texts = isText ? [prompt].flat().map((each) => (typeof each === "string" ? each : each?.content)) : [];
    if (texts.reduce((sum, text) => sum + (text?.length ?? 0), 0) > MOST_CHARACTERS_PER_TOKEN * architecture.context)
      throw tooLong("the prompt", "far too many", architecture);
    const tokens = this.#checkSequence("the prompt", isText ? this.tokenize(prompt) : prompt);
    if (tokens.length === 0 && isConversation(prompt))
      throw new CheckpointError("the model's chat template and tokenizer make no tokens of these messages");
    if (tokens.length === 0) throw outOfRange("the prompt", "at least one token", prompt);
    return [tokens, plan];
  }

  #start(tokens: readonly number[], plan: Plan, stats: GenerationStats): AsyncGenerator<number, void, void> {
    return generateTokens(
      { scheduler: this.scheduler, caches: this.#caches, context: this.info.context },
      tokens,
      plan,
      stats,
    );
  }

  async *#ids(prompt: Prompt, options: GenerateOptions, stats: GenerationStats): AsyncGenerator<number, void, void> {
    const [tokens, plan] = this.#check(prompt, options);
    if (plan.stopTexts.length > 0) throw wrongType("stop", "token ids for generateTokens", options.stop);
    yield* this.#start(tokens, plan, stats);
  }

  async *#texts(prompt: Prompt, options: GenerateOptions, stats: GenerationStats): AsyncGenerator<string, void, void> {
    const [tokens, plan] = this.#check(prompt, options);
    const tokenizer = this.#tokenizer;
    const stream = new TextStream((ids) => tokenizer.decode(ids), isConversation(prompt) ? [] : tokens, plan.stopTexts);
    for await (const token of this.#start(tokens, plan, stats)) {
      const text = stream.add(token);
      if (stream.hasStopped) stats.finish = "stop";
      if (text) yield text;
      if (stream.hasStopped) return;
    }
    const rest = stream.end();
    if (rest) yield rest;
  }
}
