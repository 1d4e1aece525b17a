/// <reference lib="esnext.disposable" preserve="true" />

export { CheckpointError, type Source } from "../checkpoint/index.ts";
export type { Generation, GenerationStats } from "./generation.ts";
export type { KvCacheFormat } from "./kv-cache.ts";
export { type LoadOptions, loadModel } from "./load.ts";
export type { Model, ModelInfo } from "./model.ts";
export type { GenerateOptions, Prompt } from "./options.ts";
export type { Message } from "./tokenizer.ts";
