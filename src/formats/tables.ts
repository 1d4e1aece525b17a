import { valueTable } from "./elements.ts";
import type { Format } from "./formats.ts";

export const TABLE_BYTES = 64;

/** What the kernels decode a format's elements with, laid out as `Tables` in assembly/formats/format.ts reads it. */
export function decodeTables({ element }: Format): Uint8Array {
  const values = valueTable(element);
  const unit = values[1];
  const offset = Math.max(...values) / unit;
  const tables = new Uint8Array(TABLE_BYTES);
  new Uint32Array(values.buffer).forEach((bits, code) => {
    tables[code] = values[code] / unit + offset;
    tables[16 + code] = bits >>> 16;
    tables[32 + code] = bits >>> 24;
  });
  const view = new DataView(tables.buffer);
  view.setFloat32(48, unit, true);
  view.setInt32(52, offset, true);
  return tables;
}
