// The tables of the decoders in assembly/decoders/, which describes them. All come from an element's values.

import { type Element, valueTable } from "../formats/elements.ts";
import { Decoder } from "./generated.ts";

/** How `multiply` reads an element type. The fields are those of `Codec` in assembly/abi.ts. */
export interface Decoding {
  readonly decoder: number;
  /** Tables of sixteen bytes. */
  readonly lookUps: readonly (readonly number[])[];
  /** If it gives whole numbers: what one is worth, their largest magnitude, and whether as shorts they are factored. */
  readonly integers?: { readonly unit: number; readonly largest: number; readonly isFactored?: boolean };
  readonly gain: number;
  readonly quickGain: number;
  /** The decoder's own code for each code. */
  readonly stored?: readonly number[];
}

const sixteen = (entry: (index: number) => number): number[] => Array.from({ length: 16 }, (_, index) => entry(index));
const bitsOf = (value: number): number => new Uint32Array(Float32Array.of(value).buffer)[0];

/** Sixteen values' BF16 codes: their low bytes, then their high ones. */
export function bf16Bytes(values: Float32Array): number[][] {
  return [16, 24].map((shift) => sixteen((code) => bitsOf(values[code]) >>> shift));
}

/** The codes from 0 to `count`, in order of value. */
export function codesInOrder(element: Element, count: number): number[] {
  return Array.from({ length: count }, (_, code) => code).sort((a, b) => element.decode(a) - element.decode(b));
}

function converting(
  decoder: number,
  element: Element,
  largest: number,
  table: number[],
  ...more: number[][]
): Decoding {
  const unit = element.minPositive;
  const lookUps = [table, table, sixteen(() => largest), ...more];
  return {
    decoder,
    lookUps,
    integers: { unit, largest, isFactored: decoder === Decoder.e1m2 },
    gain: unit,
    quickGain: unit,
  };
}

const unitsOf = (element: Element, code: number): number => element.decode(code) / element.minPositive;

function e2m1(element: Element): Decoding {
  const integers = { unit: element.minPositive, largest: element.max / element.minPositive };
  const lookUps = [sixteen((code) => unitsOf(element, code) + integers.largest), ...bf16Bytes(valueTable(element))];
  return { decoder: Decoder.e2m1, lookUps, integers, gain: 1, quickGain: 1 };
}

function e1m2(element: Element): Decoding {
  const undoubled = element.max / element.minPositive;
  const signed = sixteen((code) => unitsOf(element, code));
  return converting(
    Decoder.e1m2,
    element,
    4 * undoubled,
    signed.map((units) => units + undoubled),
    signed,
  );
}

function e2m3(element: Element): Decoding {
  const largest = element.max / element.minPositive;
  const stored = Array.from({ length: 64 }, (_, code) => (code < 32 ? 32 + code : (64 - code) % 32));
  const addition = (own: number): number => unitsOf(element, stored.indexOf(own)) + largest - own;
  const [lower, upper] = [sixteen((own) => addition(own) - addition(48)), sixteen((index) => addition(48 + index))];
  return { ...converting(Decoder.e2m3, element, largest, lower, lower, upper), stored };
}

function int8(element: Element): Decoding {
  return converting(
    Decoder.int8,
    element,
    128,
    sixteen(() => 128),
  );
}

/** A magnitude as exponent and `mantissaBits`, with the smallest above zero at exponent 1. */
function normalize({ minPositive }: Element, magnitude: number, mantissaBits: number): number {
  return magnitude === 0 ? 0 : (bitsOf(magnitude / minPositive) - (126 << 23)) >> (23 - mantissaBits);
}

function minifloat(element: Element): Decoding {
  const spareBits = 8 - element.bits;
  const mantissaBits = element.mantissaBits + spareBits;
  const addition = (code: number): number =>
    normalize(element, element.decode(code), mantissaBits) - (code << spareBits);
  const largest = valueTable(element).indexOf(element.max);
  return {
    decoder: Decoder[element.name as "e3m2" | "e4m3" | "e5m2"],
    lookUps: [
      sixteen(() => largest << spareBits),
      sixteen((index) => addition(Math.ceil(index / 2 ** spareBits))),
      sixteen(() => (0x7f >> spareBits) << spareBits),
    ],
    gain: element.minPositive * 2 ** 126,
    quickGain: element.minNormal * 2 ** 126,
  };
}

function e3m2(element: Element): Decoding {
  const floats = minifloat(element);
  const powers = sixteen((index) => unitsOf(element, 4 * index + 1) - unitsOf(element, 4 * index));
  const additions = sixteen((index) => unitsOf(element, 4 * index) / powers[index] - 4 * index);
  const integers = { unit: element.minPositive, largest: element.max / element.minPositive, isFactored: true };
  return { ...floats, lookUps: [...floats.lookUps, powers, additions], integers };
}

function hif8(element: Element): Decoding {
  // Exponents start at 17. That puts 256 between two classes, and gives the first, of zero and seven powers of two, a
  // pattern: one bit for all but zero, and three more that count.
  const lift = 2 ** 16;
  const inOrder = codesInOrder(element, 128);
  const normalized = inOrder.map((code) =>
    normalize(element, lift * Math.min(element.decode(code), 1.5 * element.max), 3),
  );
  const bases = sixteen((key) => normalized[8 * key]);
  const masks = sixteen((key) => normalized[8 * key + 7] - bases[key]);
  const repeated = sixteen((nibble) => (nibble % 8) * 9 + (nibble % 8 === 0 ? 0 : 128));
  const stored: number[] = [];
  inOrder.forEach((code, rank) => {
    const key = rank >> 3;
    stored[code] = 16 * key + repeated.findIndex((bits) => bases[key] + (bits & masks[key]) === normalized[rank]);
    stored[128 + code] = 8 + stored[code];
  });
  const gain = (element.minPositive * 2 ** 126) / lift;
  return {
    decoder: Decoder.hif8,
    lookUps: [bases.map((base) => base >> 8), masks, bases, repeated],
    gain,
    quickGain: gain,
    stored,
  };
}

function wide(element: Element): Decoding {
  const decoder = Decoder[element.name as "f16" | "bf16" | "f32"];
  return { decoder, lookUps: [], gain: 1, quickGain: element.minNormal * 2 ** 126 };
}

/** Types that no format holds have no decoder. */
export const DECODINGS: Partial<Record<Element["name"], (element: Element) => Decoding>> = {
  e2m1,
  e1m2,
  e2m3,
  mxint8: int8,
  int8,
  e3m2,
  e4m3: minifloat,
  e5m2: minifloat,
  hif8,
  f16: wide,
  bf16: wide,
  f32: wide,
};
