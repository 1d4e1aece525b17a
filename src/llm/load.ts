import { OPEN_OPTIONS, type OpenOptions, openCheckpoint } from "../checkpoint/checkpoint.ts";
import { checkWeightRule } from "../checkpoint/convert/quantize-slabs.ts";
import { checkKeeping, type KeepOptions } from "../checkpoint/convert/tasks.ts";
import { dialectOf } from "../checkpoint/models/dialects.ts";
import type { Source } from "../checkpoint/sources/locate.ts";
import { checkAsyncOptions, checkChoice, checkInteger, checkOptions, outOfRange } from "../core/arguments.ts";
import { checkEngine, Engine } from "../core/engine.ts";
import { ACTIVATIONS } from "../core/matmul.ts";
import { checkBlock, checkFormat } from "../core/recipe.ts";
import type { Activations, AsyncOptions, Block, FormatName, ScaleRuleName } from "../index.ts";
import { KV_CACHE_FORMATS, type KvCacheFormat } from "./kv-cache.ts";
import { readLanguage } from "./language.ts";
import { Model } from "./model.ts";
import { type Loading, loadNetwork, WeightStore } from "./network.ts";

export interface LoadOptions extends OpenOptions, AsyncOptions, KeepOptions {
  /** Quantizes the weights while they load. By default they stay as they are stored. */
  readonly format?: FormatName | undefined;
  /** The default is `"search"` where the format has it. */
  readonly scale?: ScaleRuleName | undefined;
  /** For FP8 and HiF8. */
  readonly block?: Block | number | undefined;
  /** As for `matmul`. */
  readonly activations?: Activations | undefined;
  /** `"f16"` by default. */
  readonly kvCache?: KvCacheFormat | undefined;
  /** The most tokens in one step, 256 by default. With fewer, a long prompt holds other streams up less. */
  readonly batchTokens?: number | undefined;
}

const OWN_OPTIONS = ["format", "scale", "block", "keep", "keepDefaults", "activations", "kvCache", "batchTokens"];
const MOST_BATCH_TOKENS = 4096;

function checkLoading(options: LoadOptions): Loading {
  const { activations = "auto" } = options;
  checkChoice("activations", activations, ACTIVATIONS);
  const common = { ...checkAsyncOptions(options), ...checkKeeping(options), activations };
  if (options.format === undefined) {
    for (const name of ["scale", "block"] as const)
      if (options[name] !== undefined) throw outOfRange(name, "left out unless there is a format", options[name]);
    return { ...common, recipe: undefined, scale: undefined, insistsOnBlock: false };
  }
  const format = checkFormat("format", options.format);
  const recipe = { format: format.name, block: checkBlock("block", options.block, format) };
  return {
    ...common,
    recipe,
    scale: checkWeightRule(options.scale, format),
    insistsOnBlock: options.block !== undefined,
  };
}

/**
 * Loads a Llama, Qwen3 or gpt-oss model from any checkpoint that `openCheckpoint` takes.
 * @example const model = await loadModel(engine, "hf:HuggingFaceTB/SmolLM2-135M-Instruct", { format: "nvfp4" });
 */
export async function loadModel(engine: Engine, source: Source, options: LoadOptions = {}): Promise<Model> {
  checkEngine(engine);
  checkOptions("options", options, [...OWN_OPTIONS, "onProgress", ...OPEN_OPTIONS]);
  const loading = checkLoading(options);
  const { kvCache = "f16", batchTokens = 256, signal, token, onDownload } = options;
  checkChoice("kvCache", kvCache, KV_CACHE_FORMATS);
  checkInteger("batchTokens", batchTokens, 1, MOST_BATCH_TOKENS);

  const runtime = Engine.runtimeOf(engine);
  const store = new WeightStore(runtime);
  const checkpoint = await openCheckpoint(source, { signal, token, onDownload });
  try {
    const dialect = dialectOf(checkpoint);
    const language = await readLanguage(checkpoint);
    const [network, notes] = await loadNetwork(engine, checkpoint, dialect, loading, store);
    loading.onProgress?.(1);
    signal?.throwIfAborted();
    return new Model({
      runtime,
      network,
      store,
      language,
      batchTokens,
      kvCache,
      notes: [...notes, ...language.notes],
      activations: loading.activations,
    });
  } catch (error) {
    store.free();
    throw error;
  } finally {
    await checkpoint.close();
  }
}
