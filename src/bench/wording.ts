// Figures as text, for the command line and the page alike.

import { counted } from "../core/counted.ts";
import type { GenerationStats } from "../llm/index.ts";
import type { BenchResult, Measurement } from "./plan.ts";

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return power === 0 ? `${bytes} B` : `${(bytes / 1000 ** power).toFixed(1)} ${" kMGT"[power]}B`;
}

export function percent(share: number, digits = 2): string {
  return Number.isFinite(share) ? `${(100 * share).toFixed(digits)}%` : "overflow";
}

/** A rate in billions. */
export function giga(rate: number, digits: number = rate < 1e10 ? 2 : 1): string {
  return (rate / 1e9).toFixed(digits);
}

export const RATE_LEGEND = `G is billions of multiply-adds a second, and GB/s is of weights. The share is of the limit for reading if M = 1,
and otherwise of that for the operands that the mode multiplies.`;

function renderMeasurement({ multiplyAddsPerSecond, weightBytesPerSecond, shareOfLimit }: Measurement): string {
  const bandwidth = giga(weightBytesPerSecond, 1).padStart(5);
  return `${giga(multiplyAddsPerSecond, 1)} G ${bandwidth} GB/s ${percent(shareOfLimit, 0).padStart(4)}`;
}

/** A row for each contender: its name, and a cell for each of its measurements. */
export function measurementRows(measurements: readonly Measurement[]): string[][] {
  return [...new Set(measurements.map(({ contender }) => contender))].map((name) => [
    name,
    ...measurements.filter(({ contender }) => contender === name).map(renderMeasurement),
  ]);
}

export function describeRun(runtime: string, { simd, threads, limits }: BenchResult): string {
  const [read, int8, int16, f32] = [limits.read, limits.int8, limits.int16, limits.f32].map((rate) => giga(rate, 1));
  const title = `${runtime}, ${simd} SIMD, ${counted(threads, "thread")}`;
  return `${title}. Limits: read ${read} GB/s; int8 ${int8} G, int16 ${int16} G, f32 ${f32} G`;
}

/** `limit` names what set `maxTokens`. */
export function describeGeneration(
  { promptTokens, cachedTokens, tokens, firstTokenSeconds, tokensPerSecond, finish }: GenerationStats,
  limit: string,
): string {
  const facts = [
    `prompt of ${counted(promptTokens, "token")}${cachedTokens > 0 ? ` (${cachedTokens} cached)` : ""}`,
    firstTokenSeconds && `first token in ${firstTokenSeconds.toFixed(2)} s`,
    `${counted(tokens, "token")}${tokensPerSecond ? ` at ${tokensPerSecond.toFixed(1)} a second` : ""}`,
    finish === "maxTokens" && `cut off by ${limit}`,
    finish === "context" && "cut off as the context is full",
  ];
  return facts.filter(Boolean).join(", ");
}
