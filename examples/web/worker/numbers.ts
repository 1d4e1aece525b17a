// What the rulers and the block view show.

import { createEngine, ELEMENTS, type ElementName, type Engine, type FormatName } from "narrowfloat";

export type Encoded = { type: ElementName } & ({ code: number; value: number } | { refusal: string });

export interface QuantizedBlock {
  readonly format: FormatName;
  readonly stored: Float32Array;
  /** At each place, the smallest magnitude that its scale allows. */
  readonly steps: Float32Array;
}

/** Two 4-bit codes of the smallest positive element. */
const SMALLEST_CODES = 0x11;

let started: Promise<Engine> | undefined;

function smallEngine(): Promise<Engine> {
  started ??= createEngine({ threads: 1 });
  return started;
}

export async function encodeNumber(number: number, types: readonly ElementName[]): Promise<Encoded[]> {
  const engine = await smallEngine();
  return types.map((type) => {
    if (Number.isNaN(number) && ELEMENTS[type].nanCode === undefined) return { type, refusal: "has no NaN" };
    const codes = engine.encode(Float32Array.of(number), type);
    return { type, code: codes[0], value: engine.decode(codes, type)[0] };
  });
}

/** The formats must be of four bits. */
export async function quantizeBlock(values: Float32Array, formats: readonly FormatName[]): Promise<QuantizedBlock[]> {
  const engine = await smallEngine();
  return formats.map((format) => {
    using tensor = engine.quantize(values, { shape: [values.length], format });
    const parts = tensor.toParts();
    parts.elements.fill(SMALLEST_CODES);
    using smallest = engine.fromParts(parts);
    return { format, stored: tensor.dequantize(), steps: smallest.dequantize() };
  });
}
