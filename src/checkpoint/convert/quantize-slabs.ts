// A task's tensor as slabs of parts in its new format. No tensor is held whole, unless its scale rule needs that.

import { checkRule } from "../../core/recipe.ts";
import type { RelativeError } from "../../formats/relative-error.ts";
import { type Engine, FORMATS, type Format, type Parts, type ScaleRuleName } from "../../index.ts";
import { viewAs } from "../containers/stored.ts";
import { Fault } from "../errors.ts";
import { extentOf, isQuantized, type Logical, type Rows, slabsOf } from "../layouts/logical.ts";
import { readAhead, readValues } from "../reading.ts";
import type { Recipe } from "./target.ts";

export interface Quantizer {
  readonly engine: Engine;
  readonly scale: ScaleRuleName | undefined;
  readonly signal: AbortSignal | undefined;
}

/** A model's weights are quantized once and used often, so the default is the search where the format has one. */
export function checkWeightRule(scale: ScaleRuleName | undefined, format: Format): ScaleRuleName | undefined {
  checkRule(scale, format);
  return scale ?? format.scaleRules.find((rule) => rule === "search");
}

/** Each array has room for one more row. */
function valueSlabs(engine: Engine, source: Logical, slabs: readonly Rows[]): AsyncGenerator<[Rows, Float32Array]> {
  const { columns } = extentOf(source.shape);
  return readAhead(slabs, async (rows, allocate) => {
    const values = viewAs(Float32Array, allocate(4 * (rows.end - rows.begin + 1) * columns));
    await readValues(engine, source, rows, values.subarray(0, -columns), allocate);
    return values;
  });
}

/** The largest finite magnitude in one matrix. */
export async function largestIn({ engine, signal }: Quantizer, source: Logical, matrix: number): Promise<number> {
  const { columns } = extentOf(source.shape);
  let largest = 0;
  for await (const [, values] of valueSlabs(
    engine,
    source,
    slabsOf(source).filter((rows) => rows.matrix === matrix),
  )) {
    signal?.throwIfAborted();
    const bits = new Int32Array(values.buffer, values.byteOffset, values.length - columns);
    for (let i = 0; i < bits.length; i++) {
      const magnitude = bits[i] & 0x7fffffff;
      if (magnitude > largest && magnitude < 0x7f800000) largest = magnitude;
    }
  }
  return new Float32Array(Int32Array.of(largest).buffer)[0];
}

function refuse(values: Float32Array, index: number, rows: Rows, columns: number, cause: string): Fault {
  return new Fault(
    `has ${values[index]} in row ${rows.begin + Math.floor(index / columns)}, column ${index % columns}, ${cause}`,
  );
}

/** Room for a slab's values after they have been rounded. */
let rounded = new WeakRef(new Float32Array(0));

function roomFor(length: number): Float32Array {
  const last = rounded.deref();
  const room = last && last.length >= length ? last : new Float32Array(length);
  rounded = new WeakRef(room);
  return room.subarray(0, length);
}

function toFloats(engine: Engine, values: Float32Array, { format }: Recipe, rows: Rows, error?: RelativeError): Parts {
  const shape = [rows.end - rows.begin, values.length / (rows.end - rows.begin)];
  if (format !== "bf16" && format !== "f16") return { format, shape, elements: values };
  const elements = engine.encode(values, format, { overflow: "special" });
  const got = engine.decode(elements, format, { out: roomFor(values.length) });
  error?.add(got, values);
  if (!Number.isFinite(engine.dot(got, got))) {
    const index = got.findIndex((value, i) => !Number.isFinite(value) && Number.isFinite(values[i]));
    if (index >= 0) throw refuse(values, index, rows, shape[1], `which overflows ${format}`);
  }
  return { format, shape, elements };
}

/**
 * A scale for a whole matrix depends on its largest magnitude alone. So a slab gets the matrix's by being quantized with one
 * more row, which holds `largest` and is then dropped.
 */
async function toCodes(
  { engine, scale, signal }: Quantizer,
  roomy: Float32Array,
  recipe: Recipe,
  rows: Rows,
  largest: number | undefined,
  error?: RelativeError,
): Promise<Parts> {
  const height = rows.end - rows.begin;
  const columns = roomy.length / (height + 1);
  const values = roomy.subarray(0, -columns);
  const index = Number.isFinite(engine.dot(values, values)) ? -1 : values.findIndex((value) => !Number.isFinite(value));
  if (index >= 0) throw refuse(values, index, rows, columns, `which ${recipe.format} cannot hold`);
  const input = largest === undefined ? values : roomy.fill(largest, values.length);
  const tensor = await engine.quantizeAsync(input, {
    ...recipe,
    scale,
    shape: [input.length / columns, columns],
    signal,
  });
  try {
    error?.add(tensor.dequantize({ rows: [0, height], out: roomFor(values.length) }), values);
    const parts = tensor.toParts();
    const trim = (array: Parts["elements"]): Parts["elements"] =>
      array.subarray(0, (array.length / tensor.shape[0]) * height);
    const scales = parts.scales as Parts["elements"];
    const isPerRow = largest !== undefined && recipe.block !== "tensor";
    return {
      ...parts,
      shape: [height, columns],
      elements: trim(parts.elements),
      scales: isPerRow ? trim(scales) : scales,
    };
  } finally {
    tensor.dispose();
  }
}

/** `sharedLargest` stands in for each matrix's largest magnitude. `error` gathers what the new format loses. */
export async function* quantizeSlabs(
  quantizer: Quantizer,
  source: Logical,
  recipe: Recipe,
  rowStep = 1,
  sharedLargest?: number,
  error?: RelativeError,
): AsyncGenerator<[Rows, Parts]> {
  const { engine, scale } = quantizer;
  const { format, block } = recipe;
  const { rows: height, columns } = extentOf(source.shape);
  const needsWhole = block === "tensor" && scale === "search";
  const blockRows = typeof block === "object" ? Math.min(block[0], height) : needsWhole ? height : 1;
  const hasMatrixScale = block === "tensor" || FORMATS[format].scaling === "e4m3";
  let largest = sharedLargest;
  for await (const [rows, values] of valueSlabs(engine, source, slabsOf(source, rowStep, blockRows))) {
    if (sharedLargest === undefined && hasMatrixScale && rows.begin === 0 && rows.end < height)
      largest = await largestIn(quantizer, source, rows.matrix);
    yield isQuantized(format)
      ? [rows, await toCodes(quantizer, values, recipe, rows, largest, error)]
      : [rows, toFloats(engine, values.subarray(0, -columns), recipe, rows, error)];
  }
}
