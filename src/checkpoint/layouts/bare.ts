// Tensors with no scale, and their types.

import { ELEMENTS, type ElementName, type Engine, type FormatName, valueTable } from "../../index.ts";
import { DTYPE_BITS } from "../containers/safetensors.ts";
import { type Allocate, readStored, type Stored, viewAs } from "../containers/stored.ts";
import type { Logical } from "./logical.ts";
import { rowMajor } from "./row-major.ts";

const ELEMENT_OF: Readonly<Record<string, ElementName | undefined>> = {
  F16: "f16",
  BF16: "bf16",
  F8_E4M3: "e4m3",
  F8_E5M2: "e5m2",
  F8_E4M3FNUZ: "e4m3fnuz",
  F8_E5M2FNUZ: "e5m2fnuz",
  F8_E8M0: "e8m0",
  F4: "e2m1",
};
const NUMBERS = {
  F32: Float32Array,
  F64: Float64Array,
  BOOL: Uint8Array,
  U8: Uint8Array,
  I8: Int8Array,
  U16: Uint16Array,
  I16: Int16Array,
  U32: Uint32Array,
  I32: Int32Array,
  U64: BigUint64Array,
  I64: BigInt64Array,
};
export const FLOAT_DTYPES: readonly string[] = ["F32", "BF16", "F16"];

export function bare(stored: Stored): Logical {
  const { name, dtype, shape } = stored;
  const format = ELEMENT_OF[dtype] ?? dtype.toLowerCase();
  const logical = { name, shape, format, layout: "plain", stored: [stored], isBare: true };
  if (FLOAT_DTYPES.includes(dtype))
    return { ...logical, codes: rowMajor({ format: format as FormatName, shape, elements: stored }) };
  if (dtype in ELEMENT_OF || dtype in NUMBERS) return logical;
  return { ...logical, fault: `is of type ${dtype}, which is not supported` };
}

/** Decodes values `first` to `first + out.length` of a bare tensor. */
export async function readBare(
  engine: Engine,
  stored: Stored,
  first: number,
  out: Float32Array,
  allocate?: Allocate,
): Promise<void> {
  const { dtype } = stored;
  const size = (DTYPE_BITS.get(dtype) as number) / 8;
  const bytes = await readStored(stored, Math.floor(first * size), Math.ceil((first + out.length) * size), allocate);
  const element = ELEMENT_OF[dtype];
  if (!element) {
    const numbers = viewAs<ArrayLike<number>>(NUMBERS[dtype as "F32"], bytes);
    out.set(size === 8 ? Float32Array.from(numbers, Number) : numbers);
  } else if (size < 1) {
    const table = valueTable(ELEMENTS[element]);
    for (let i = 0, nibble = first % 2; i < out.length; i++, nibble++)
      out[i] = table[(bytes[nibble >> 1] >> (4 * (nibble & 1))) & 15];
  } else {
    engine.decode(size === 2 ? viewAs(Uint16Array, bytes) : bytes, element, { out });
  }
}
