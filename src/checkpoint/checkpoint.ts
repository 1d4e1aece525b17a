import { checkAsyncOptions, checkOptions, checkRows, newArray, wrongType } from "../core/arguments.ts";
import { checkEngine, type Engine } from "../core/engine.ts";
import type { Block, Tensor } from "../index.ts";
import { DISPOSE_LATER } from "../runtime/host.ts";
import { type Contents, gather } from "./containers/gather.ts";
import type { GgufValue } from "./containers/gguf.ts";
import { CheckpointError, quote } from "./errors.ts";
import { fromPython, type Json, readJson } from "./json.ts";
import { extentOf, type Logical } from "./layouts/logical.ts";
import { resolveTensors } from "./layouts/resolve.ts";
import { loadTensor, readRowsInto, storedSlabs } from "./reading.ts";
import { findBadScales } from "./scale-check.ts";
import type { HubOptions } from "./sources/hub.ts";
import { locate, type Source } from "./sources/locate.ts";
import type { Folder } from "./sources/source.ts";

export interface OpenOptions extends HubOptions {
  /** Ends the opening, and every later request or download. */
  readonly signal?: AbortSignal | undefined;
}

export interface TensorInfo {
  /** Slowest first, counting values. */
  readonly shape: readonly number[];
  /** One of the engine's formats. Otherwise an element type such as `"e8m0"`, or a type such as `"i64"` or `"q4_k"`. */
  readonly format: string;
  /** For FP8 and HiF8. */
  readonly block?: Block;
  /** In the files, scales included. */
  readonly byteLength: number;
  /** If it cannot be decoded, what `load` and `read` throw. */
  readonly error?: string;
}

export interface ReadOptions {
  /** `[begin, end]`, end excluded. Rows are counted through all the axes but the last. */
  readonly rows?: readonly [number, number];
}

export function tensorError({ name, stored }: Logical, folder: Folder, cause: string): CheckpointError {
  return new CheckpointError(`${stored[0]?.file.name ?? folder.name}: tensor ${quote(name)} ${cause}`);
}

/** Node warns, or throws, if it has to close a file itself. */
const forgotten = new FinalizationRegistry<Folder>((folder) => void folder.close().catch(() => {}));

/** A model's tensors, in files that stay where they are. `openCheckpoint` makes one. */
export class Checkpoint {
  /** By logical name: a weight and its scales are one entry. */
  readonly tensors: ReadonlyMap<string, TensorInfo>;
  /** config.json, or an empty object. */
  readonly config: Json;
  /** GGUF's keys, or those of safetensors' `__metadata__`. */
  readonly metadata: ReadonlyMap<string, GgufValue>;
  /** @internal */
  readonly folder: Folder;
  /** @internal */
  readonly contents: Contents;
  /** @internal */
  readonly logical: ReadonlyMap<string, Logical>;
  readonly #closing: AbortController;

  /** @internal */
  constructor(folder: Folder, contents: Contents, config: Json, closing: AbortController) {
    this.folder = folder;
    this.contents = contents;
    this.config = config;
    this.#closing = closing;
    forgotten.register(this, folder);
    this.logical = resolveTensors(contents, config);
    this.metadata = contents.gguf
      ? new Map([...contents.gguf].map(([key, { value }]) => [key, value]))
      : contents.metadata;
    this.tensors = new Map([...this.logical].map(([name, logical]) => [name, this.#describe(logical)]));
  }

  /** Takes a tensor into an engine, with the stored codes unchanged. */
  async load(engine: Engine, name: string): Promise<Tensor> {
    checkEngine(engine);
    const logical = this.#find(name);
    const { codes, shape, format } = logical;
    if (!codes || shape.length < 1 || shape.length > 3 || shape.includes(0))
      throw tensorError(logical, this.folder, `is ${format} of shape ${quote(shape)}, which no Tensor holds. Use read`);
    return this.use(logical, () => loadTensor(engine, { ...codes, shape }, storedSlabs(logical)));
  }

  /** A tensor's values, row-major. */
  async read(engine: Engine, name: string, options: ReadOptions = {}): Promise<Float32Array> {
    checkEngine(engine);
    checkOptions("options", options, ["rows"]);
    const logical = this.#find(name);
    const { count, rows, columns } = extentOf(logical.shape);
    const [begin, end] = checkRows(options.rows, count * rows);
    if (logical.shape.includes(0)) return new Float32Array(0);
    const values = newArray("Float32Array", (end - begin) * columns, () => `for ${quote(name)}`);
    await this.use(logical, () => readRowsInto(engine, logical, begin, values), options.rows === undefined);
    return values;
  }

  /** Reads a tensor's scales, and says what is wrong with it if anything is, such as "has 3 NaN scales". */
  async check(name: string): Promise<string | undefined> {
    const logical = this.#find(name, true);
    return logical.fault ?? this.use(logical, () => findBadScales(logical), false);
  }

  /** Tensors that were loaded stay as they are. */
  async close(): Promise<void> {
    this.#closing.abort(new TypeError("the checkpoint has been closed"));
    await this.folder.close();
  }

  [DISPOSE_LATER](): Promise<void> {
    return this.close();
  }

  /** @internal Runs `work` on a tensor, and names that in any error of size. */
  async use<Result>(logical: Logical, work: () => Promise<Result>, readsAll = true): Promise<Result> {
    try {
      if (readsAll) for (const { file } of logical.stored) await file.prefetch?.();
      return await work();
    } catch (error) {
      this.#closing.signal.throwIfAborted();
      if (!(error instanceof RangeError) || /^out of memory/.test(error.message)) throw error;
      throw tensorError(logical, this.folder, `cannot be taken: ${error.message}`);
    }
  }

  #describe(logical: Logical): TensorInfo {
    const { shape, format, codes, stored, fault } = logical;
    return {
      shape: Object.freeze(shape),
      format,
      ...(codes?.block && { block: codes.block }),
      byteLength: stored.reduce((sum, { byteLength }) => sum + byteLength, 0),
      ...(fault && { error: tensorError(logical, this.folder, fault).message }),
    };
  }

  #find(name: string, mayHaveFault = false): Logical {
    this.#closing.signal.throwIfAborted();
    if (typeof name !== "string") throw wrongType("name", "a string", name);
    const logical = this.logical.get(name);
    if (!logical)
      throw new CheckpointError(`${this.contents.files[0]?.name ?? this.folder.name} has no tensor ${quote(name)}`);
    if (logical.fault && !mayHaveFault) throw tensorError(logical, this.folder, logical.fault);
    return logical;
  }
}

export const OPEN_OPTIONS: readonly string[] = ["signal", "token", "onDownload"];

/**
 * Reads a checkpoint's headers, and nothing else.
 * @example
 * const checkpoint = await openCheckpoint("hf:HuggingFaceTB/SmolLM2-135M-Instruct");
 * const w = await checkpoint.load(engine, "model.layers.0.mlp.up_proj.weight");
 */
export async function openCheckpoint(source: Source, options: OpenOptions = {}): Promise<Checkpoint> {
  checkOptions("options", options, OPEN_OPTIONS);
  const { signal } = checkAsyncOptions({ signal: options.signal });
  signal?.throwIfAborted();
  const closing = new AbortController();
  signal?.addEventListener("abort", () => closing.abort(signal.reason), { signal: closing.signal });
  const place = await locate(source, closing.signal, options);
  try {
    const contents = await gather(place);
    const config = contents.gguf ? undefined : await readJson(place.folder, "config.json", fromPython);
    return new Checkpoint(place.folder, contents, config ?? {}, closing);
  } catch (error) {
    closing.abort();
    await place.folder.close();
    throw error;
  }
}
