// RoPE's frequencies, and the ways of stretching them over a longer context.

import type { Settings } from "./settings.ts";

/** Between `slowTurns` and `fastTurns` in the trained length, a frequency goes from divided by `factor` to unchanged. */
interface Ramp {
  readonly factor: number;
  readonly trainedLength: number;
  readonly slowTurns: number;
  readonly fastTurns: number;
}

export type Rope = { readonly theta: number } & (
  | { readonly scaling: "default" }
  | { readonly scaling: "linear"; readonly factor: number }
  | ({ readonly scaling: "llama3" } & Ramp)
  | ({ readonly scaling: "yarn"; readonly roundsRamp: boolean; readonly magnitude: number | undefined } & Ramp)
);

/** `rope` has the fields of either spelling, flattened. */
export function ropeOf(rope: Settings, defaultTheta: number): Rope {
  rope.assume({ partial_rotary_factor: 1, mscale: null, mscale_all_dim: null });
  const theta = rope.positive("rope_theta", defaultTheta);
  const key = rope.get("rope_type") === undefined ? "type" : "rope_type";
  const scaling = rope.choice(key, ["default", "linear", "llama3", "yarn"], "default");
  if (scaling === "default") return { theta, scaling };
  const factor = rope.positive("factor");
  if (scaling === "linear") return { theta, scaling, factor };
  const stretch = { theta, factor, trainedLength: rope.count("original_max_position_embeddings") };
  if (scaling === "llama3") {
    const [slowTurns, fastTurns] = [rope.positive("low_freq_factor"), rope.positive("high_freq_factor")];
    return { ...stretch, scaling, slowTurns, fastTurns };
  }
  return {
    ...stretch,
    scaling,
    slowTurns: rope.positive("beta_slow", 1),
    fastTurns: rope.positive("beta_fast", 32),
    roundsRamp: rope.flag("truncate", true),
    magnitude: rope.get("attention_factor") === undefined ? undefined : rope.positive("attention_factor"),
  };
}

/** In radians for each position, before any scaling. */
export function frequenciesOf({ theta }: Rope, headSize: number): number[] {
  return Array.from({ length: headSize / 2 }, (_, pair) => theta ** ((-2 * pair) / headSize));
}

/** How far `value` has come from `low` to `high`, as a share. A ramp of no length is a step. */
function progress(value: number, low: number, high: number): number {
  return value <= low ? 0 : Math.min(1, (value - low) / (high - low));
}

/** What divides each frequency. Llama 3's ramp is linear in the frequency, and YaRN's in its index. */
export function divisorsOf(rope: Rope, headSize: number): number[] {
  const frequencies = frequenciesOf(rope, headSize);
  if (rope.scaling === "default") return frequencies.fill(1);
  if (rope.scaling === "linear") return frequencies.fill(rope.factor);
  const { theta, factor, trainedLength, slowTurns, fastTurns } = rope;
  const turnsPerRadian = trainedLength / (2 * Math.PI);
  const divisor = (keptShare: number): number => 1 / (keptShare + (1 - keptShare) / factor);
  if (rope.scaling === "llama3")
    return frequencies.map((frequency) => divisor(progress(frequency * turnsPerRadian, slowTurns, fastTurns)));
  const pairAt = (turns: number): number => ((headSize / 2) * Math.log(turnsPerRadian / turns)) / Math.log(theta);
  const low = Math.max(0, rope.roundsRamp ? Math.floor(pairAt(fastTurns)) : pairAt(fastTurns));
  const high = Math.min(headSize - 1, rope.roundsRamp ? Math.ceil(pairAt(slowTurns)) : pairAt(slowTurns));
  return frequencies.map((_, pair) => divisor(1 - progress(pair, low, high)));
}

/** What multiplies the cosines and sines. */
export function magnitudeOf(rope: Rope): number {
  return rope.scaling === "yarn" ? (rope.magnitude ?? 1 + 0.1 * Math.log(Math.max(1, rope.factor))) : 1;
}
