// Every other format's products, beside onnxruntime-web's f32.

import { type Cell, measureCell, shareOfLimit } from "../dist/bench/cell.js";
import type { Packed } from "../dist/bench/contender.js";
import type { Limits } from "../dist/bench/limits.js";
import { packOurs } from "../dist/bench/ours.js";
import { gaussian, seededUniform } from "../dist/core/random.js";
import { createEngine, FORMATS, type Format, type QuantizeOptions, valueTable } from "../dist/index.js";
import { FP4_FORMATS } from "./fp4.ts";
import { MEMORY_BOUND, type Score } from "./goals.ts";
import { onnxruntime } from "./peers/onnxruntime.ts";
import { PEERS, SHAPES } from "./workload.ts";

type Recipe = Omit<QuantizeOptions, "shape">;

const ROW_COUNTS = [1, 128];
/** Every format with its default block, and E4M3 with the other usual ones. */
export const RECIPES: readonly Recipe[] = Object.values(FORMATS).flatMap(({ name: format }): Recipe[] =>
  format === "fp8-e4m3"
    ? ([undefined, "tensor", [1, 128], [128, 128]] as const).map((block) => ({ format, block }))
    : [{ format }],
);
const WITH_INT8 = ["hif4", "mxfp6-e2m3"];
const INT8_GOAL = 3.5;
const PLAIN_SHARE_OF_GOAL = 0.7;
const SUBNORMAL_GOAL = 1 / 1.2;

export function nameOf({ format, block }: Recipe): string {
  return block ? `${format} ${Array.isArray(block) ? block.join("x") : block}` : format;
}

/** The ratios for each of `ROW_COUNTS`, and whether reading at the memory's limit will do for M = 1. */
function goalsOf({ name, element }: Format): [number[], boolean] | undefined {
  if (name === "hif4") return [[2.4, 2], false];
  if (name === "hif8") return [[1.3, 1.5], false];
  if (element.kind === "integer") return [[2.4, 2], true];
  if (element.bits === 16) return [[1.8, 1.5], true];
  return element.bits === 6 || element.bits === 8 ? [[2.2, 1.5], false] : undefined;
}

export async function measureFormats(
  threads: number,
  rounds: number,
  isRelaxed: boolean,
  onProgress: (text: string) => void,
): Promise<Cell[]> {
  const cells: Cell[] = [];
  for (const [n, k] of SHAPES) {
    const matrix = { values: gaussian(n * k, n, 0.02), n, k };
    const contenders = new Map([[PEERS.f32, onnxruntime(threads).f32(matrix)]]);
    const engine = await createEngine({ threads });
    for (const recipe of RECIPES.filter(({ format }) => !FP4_FORMATS.includes(format))) {
      const inMode = packOurs(engine, engine.quantize(matrix.values, { shape: [n, k], ...recipe }));
      contenders.set(`${nameOf(recipe)} auto`, inMode("auto"));
      if (isRelaxed && WITH_INT8.includes(recipe.format)) contenders.set(`${nameOf(recipe)} int8`, inMode("int8"));
    }
    for (const m of ROW_COUNTS) {
      onProgress(`formats, ${n} x ${k}, M = ${m}`);
      cells.push(await measureCell(contenders, matrix, m, rounds));
    }
    engine.dispose();
  }
  return cells;
}

export function scoreFormats(cell: Cell, limits: Limits, isRelaxed: boolean): Score[] {
  const { m, n, k, rates } = cell;
  const score = (name: string, goal: number, mayBeExcused: boolean): Score => ({
    what: `${name} / ${PEERS.f32}, ${n} x ${k}, M = ${m}`,
    ratio: rates[name] / rates[PEERS.f32],
    goal: goal * (isRelaxed ? 1 : PLAIN_SHARE_OF_GOAL),
    excuse: mayBeExcused && m === 1 && shareOfLimit(name, cell, limits) >= MEMORY_BOUND ? "memory-bound" : undefined,
  });
  const byDefault = RECIPES.flatMap((recipe) => {
    const goals = goalsOf(FORMATS[recipe.format]);
    return goals ? [score(`${nameOf(recipe)} auto`, goals[0][ROW_COUNTS.indexOf(m)], goals[1])] : [];
  });
  return isRelaxed && m > 1
    ? [...byDefault, ...WITH_INT8.map((name) => score(`${name} int8`, INT8_GOAL, false))]
    : byDefault;
}

/** Each format of floats with every element a subnormal, against the same with Gaussian data. */
export async function scoreSubnormals(rounds: number): Promise<Score[]> {
  const [n, k] = SHAPES[1];
  const matrix = { values: gaussian(n * k, n, 0.02), n, k };
  const engine = await createEngine({ threads: 1 });
  const formats = Object.values(FORMATS).filter(
    ({ element }) => element.kind !== "integer" && element.bits > 4 && element.bits < 32,
  );
  const contenders = new Map<string, Packed>();
  const uniform = seededUniform(1);
  for (const { name: format, element } of formats) {
    const table = valueTable(element);
    const subnormals = [...table.keys()].filter(
      (code) => table[code] !== 0 && Math.abs(table[code]) < element.minNormal,
    );
    const usual = engine.quantize(matrix.values, { shape: [n, k], format });
    const parts = usual.toParts();
    parts.elements = parts.elements.map(() => subnormals[Math.floor(uniform() * subnormals.length)]);
    contenders.set(format, packOurs(engine, usual)("auto"));
    contenders.set(`${format} subnormal`, packOurs(engine, engine.fromParts(parts))("auto"));
  }
  const scores: Score[] = [];
  for (const m of ROW_COUNTS) {
    const { rates } = await measureCell(contenders, matrix, m, rounds);
    for (const { name } of formats) {
      scores.push({
        what: `${name} auto, subnormal / Gaussian weights, M = ${m}`,
        ratio: rates[`${name} subnormal`] / rates[name],
        goal: SUBNORMAL_GOAL,
      });
    }
  }
  engine.dispose();
  return scores;
}
