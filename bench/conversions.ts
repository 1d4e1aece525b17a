// On one thread: every conversion against a plain copy of the same values.

import { race, type Task } from "../dist/bench/timing.js";
import { gaussian } from "../dist/core/random.js";
import { RelativeError } from "../dist/formats/relative-error.js";
import { createEngine, ELEMENTS, type ElementName, type Engine, FORMATS } from "../dist/index.js";
import { nameOf, RECIPES } from "./formats.ts";
import type { Score } from "./goals.ts";

const SIZE = 4096;
const GOALS = { encode: 0.2, decode: 0.35, quantize: 0.15, dequantize: 0.35, search: 1 / 20 };
const OWN_GOALS: Record<string, number> = {
  "quantize mxfp4": 0.25,
  "quantize hif4": 0.1,
  "dequantize mxfp4": 0.5,
  "dequantize nvfp4": 0.5,
};
/** At this share of the rate of `slice`, a result in a new array is bound by page faults. It still counts as a miss. */
const FAULT_BOUND = 0.85;

export function expectNear(what: string, got: ArrayLike<number>, want: ArrayLike<number>, tolerance: number): void {
  if (!(new RelativeError().add(got, want).value <= tolerance)) throw new Error(`${what} is wrong`);
}

/** A conversion's name starts with its key in `GOALS`. */
type Conversion = [name: string, run: () => unknown];

function elementConversions(
  engine: Engine,
  element: ElementName,
  signed: Float32Array,
  out: Float32Array,
): Conversion[] {
  const values = element === "e8m0" ? signed.map(Math.abs) : signed;
  const codes = engine.encode(values, element);
  expectNear(element, engine.decode(codes, element), values, 0.25);
  return [
    [`encode ${element}`, () => engine.encode(values, element, { out: codes })],
    [`encode ${element} to a new array`, () => engine.encode(values, element)],
    [`decode ${element}`, () => engine.decode(codes, element, { out })],
    [`decode ${element} to a new array`, () => engine.decode(codes, element)],
  ];
}

function formatConversions(
  engine: Engine,
  recipe: (typeof RECIPES)[number],
  values: Float32Array,
  out: Float32Array,
): Conversion[] {
  const { scaleRules } = FORMATS[recipe.format];
  const name = nameOf(recipe);
  const quantize = (scale = scaleRules.find((rule) => rule !== "search")) =>
    engine.quantize(values, { shape: [SIZE, SIZE], ...recipe, scale });
  const tensor = quantize();
  expectNear(name, tensor.dequantize({ out }), values, 0.12);
  const conversions: Conversion[] = [
    [`quantize ${name}`, () => quantize().dispose()],
    [`dequantize ${name}`, () => tensor.dequantize({ out })],
  ];
  if (scaleRules.includes("search")) conversions.push([`search ${name}`, () => quantize("search").dispose()]);
  return conversions;
}

function scoreConversion(name: string, rates: Record<string, number>): Score {
  const kind = name.split(" ")[0] as keyof typeof GOALS;
  const against = kind === "search" ? name.replace("search", "quantize") : "Float32Array.set";
  const isFaultBound = kind === "decode" && name.endsWith("new array") && rates[name] >= FAULT_BOUND * rates.slice;
  return {
    what: `${name} / ${against} (${rates[name].toFixed(2)} / ${rates[against].toFixed(2)} G)`,
    ratio: rates[name] / rates[against],
    goal: OWN_GOALS[name] ?? GOALS[kind],
    excuse: isFaultBound ? `MISSED: slice() gives ${rates.slice.toFixed(2)} G` : undefined,
  };
}

export async function scoreConversions(rounds: number, onProgress: (text: string) => void): Promise<Score[]> {
  onProgress("conversions");
  const engine = await createEngine({ threads: 1 });
  const values = gaussian(SIZE ** 2, 1);
  const out = values.slice();
  const conversions = [
    ...Object.keys(ELEMENTS).flatMap((element) => elementConversions(engine, element as ElementName, values, out)),
    ...RECIPES.flatMap((recipe) => formatConversions(engine, recipe, values, out)),
  ];
  const copies: Conversion[] = [
    ["Float32Array.set", () => out.set(values)],
    ["slice", () => values.slice()],
  ];
  const rates = await race(
    [...copies, ...conversions].map(([name, run]): Task => ({ name, run, work: values.length })),
    rounds,
  );
  engine.dispose();
  return conversions.map(([name]) => scoreConversion(name, rates));
}
