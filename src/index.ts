/// <reference lib="esnext.disposable" preserve="true" />

// Node's types lack these. Where the DOM's are loaded too, they merge.
declare global {
  namespace WebAssembly {
    interface Module {}
    interface Memory {}
  }
}

export type { Values } from "./core/arguments.ts";
export type { Codes, DecodeOptions, EncodeOptions } from "./core/codes.ts";
export { createEngine, type EngineOptions } from "./core/create.ts";
export type { Engine, EngineInfo } from "./core/engine.ts";
export type { Activations, MatmulOptions } from "./core/matmul.ts";
export type { Parts } from "./core/parts.ts";
export type { QuantizeOptions } from "./core/quantize.ts";
export type { RoundingOptions } from "./core/recipe.ts";
export type { DequantizeOptions, Tensor } from "./core/tensor.ts";
export { ELEMENTS, type Element, type ElementName, valueTable } from "./formats/elements.ts";
export { type Block, FORMATS, type Format, type FormatName, type ScaleRuleName } from "./formats/formats.ts";
export type { AsyncOptions } from "./runtime/background.ts";
