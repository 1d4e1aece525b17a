// `encode` and `decode`: between binary32 and bare element codes.

import { ELEMENT_NAMES, ELEMENTS, type Element, type ElementName } from "../formats/elements.ts";
import { FORMATS } from "../formats/formats.ts";
import { BLOCK, HAS_BAD_CODES, writeMatrix } from "../runtime/generated.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { type ArrayOf, checkArray, checkChoice, checkOptions, newArray, outOfRange, overlaps } from "./arguments.ts";
import { MatrixLayout } from "./layout.ts";
import { checkRounding, ROUNDING_OPTIONS, type RoundingOptions, seedOfPart } from "./recipe.ts";
import { dimensionsOf } from "./shape.ts";
import { type CallerRows, walkNow } from "./walk.ts";

/** Element codes, one in each entry. */
export type Codes = Uint8Array | Uint16Array;
/** The array that holds codes of a type. */
export type CodesOf<Name extends ElementName> = Name extends "f16" | "bf16" ? Uint16Array : Uint8Array;

export interface EncodeOptions<Out extends Codes = Codes> extends RoundingOptions {
  /** A value beyond the type's range becomes its largest (`"saturate"`, the default), or its infinity or NaN. */
  readonly overflow?: "saturate" | "special";
  /** Where to write. */
  readonly out?: Out;
}

export interface DecodeOptions {
  /** Where to write. */
  readonly out?: Float32Array;
}

/** Values in one walk, whose rows must be under 4 GiB. */
const PIECE = 2 ** 28;

export function codeArrayType({ bits }: Element): "Uint8Array" | "Uint16Array" | "Float32Array" {
  return bits <= 8 ? "Uint8Array" : bits === 16 ? "Uint16Array" : "Float32Array";
}

export function badCode(name: string, codes: ArrayOf<ReturnType<typeof codeArrayType>>, element: Element): RangeError {
  const index = codes.findIndex((code: number) => code >= 2 ** element.bits);
  return outOfRange(`${name}[${index}]`, `below ${2 ** element.bits} for ${element.name}`, codes[index]);
}

/** Returns whether every value has a code, or every code a value. */
function convert(
  runtime: Runtime,
  kernel: "encode" | "decode",
  element: Element,
  values: Float32Array,
  codes: Codes,
  saturates = false,
  seed?: number,
): boolean {
  let findings = 0;
  for (let start = 0; start < values.length; start += PIECE) {
    const dimensions = dimensionsOf([Math.min(PIECE, values.length - start)]);
    const rowOf = (array: Float32Array | Codes, isWritten: boolean): CallerRows => {
      const size = array.BYTES_PER_ELEMENT;
      return { array, rowBytes: dimensions.columns * size, blockBytes: BLOCK * size, offset: start * size, isWritten };
    };
    const arena = runtime.arenas[0];
    const unscaled = new MatrixLayout(FORMATS.f32, undefined, dimensions).record(arena, 0, 1);
    findings |= walkNow(runtime.pool, arena, (frame) => ({
      kernel,
      matrix: frame.put(writeMatrix, { ...unscaled, codec: arena.codec(element) }),
      first: 0,
      end: dimensions.blocks,
      rows: rowOf(values, kernel === "decode"),
      otherRows: rowOf(codes, kernel === "encode"),
      argument: Number(saturates),
      seed: seedOfPart(seed, start / PIECE),
    }));
  }
  return (findings & HAS_BAD_CODES) === 0;
}

function checkElement(name: unknown): Element {
  if (Object.values(ELEMENTS).some((record) => record === name))
    throw new TypeError("element must be a name, got a record: pass its name");
  checkChoice("element", name, ELEMENT_NAMES);
  return ELEMENTS[name];
}

export function encode(runtime: Runtime, input: unknown, name: unknown, options: EncodeOptions): Codes {
  const values = checkArray("values", input, "Float32Array");
  const element = checkElement(name);
  checkOptions("options", options, ["overflow", "out", ...ROUNDING_OPTIONS]);
  const { overflow = "saturate", out } = options;
  checkChoice("overflow", overflow, ["saturate", "special"]);
  const seed = checkRounding(options);
  if (seed !== undefined && element.name === "e8m0")
    throw outOfRange("rounding", '"nearest" for e8m0', options.rounding);
  const type = codeArrayType(element);
  const reason = (): string => `for ${values.length} values as ${element.name}`;
  const codes = (
    out === undefined ? newArray(type, values.length, reason) : checkArray("out", out, type, values.length, reason)
  ) as Codes;
  const source = overlaps(values, codes) ? new Float32Array(values) : values;
  if (convert(runtime, "encode", element, source, codes, overflow === "saturate", seed)) return codes;
  throw outOfRange(
    `values[${source.findIndex(Number.isNaN)}]`,
    `a number for ${element.name}, which has no NaN`,
    Number.NaN,
  );
}

export function decode(runtime: Runtime, input: unknown, name: unknown, options: DecodeOptions): Float32Array {
  const element = checkElement(name);
  const codes = checkArray(`codes for ${element.name}`, input, codeArrayType(element)) as Codes;
  checkOptions("options", options, ["out"]);
  const { out } = options;
  const reason = (): string => `for ${codes.length} codes`;
  const values =
    out === undefined
      ? newArray("Float32Array", codes.length, reason)
      : checkArray("out", out, "Float32Array", codes.length, reason);
  // Not `slice`, which for Node's `Buffer` is no copy.
  const source = overlaps(values, codes) ? codes.map((code) => code) : codes;
  if (convert(runtime, "decode", element, values, source)) return values;
  throw badCode("codes", source, element);
}
