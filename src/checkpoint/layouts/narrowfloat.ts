// Our own layout, for any format: NAME.elements, NAME.scales and NAME.tensor_scale, described in the file's metadata.
// docs/checkpoints.md defines it. Every later release must read each version that has been written.

import { type Block, FORMATS, type FormatName } from "../../index.ts";
import { declare, isSizeList } from "../containers/safetensors.ts";
import type { Declared } from "../containers/stored.ts";
import { Fault, quote } from "../errors.ts";
import type { Json } from "../json.ts";
import { extentOf, isQuantized, type Layout } from "./logical.ts";
import { sixBitRowBytes } from "./packing.ts";
import { expectPart, rowMajor, scaleShapeOf } from "./row-major.ts";
import { isTile } from "./tiles.ts";

export const VERSION_KEY = "narrowfloat.version";
export const VERSION = "1";
export const descriptionKey = (name: string): string => `narrowfloat.tensor.${name}`;

export interface Description {
  readonly format: FormatName;
  readonly shape: readonly number[];
  readonly block?: Block | undefined;
}

const SCALE_DTYPES = { e8m0: "U8", e4m3: "U8", hif4: "U32", f16: "F16", f32: "F32", none: "" };

/** The elements, the scales, and any tensor scale. */
export function declareParts(name: string, { format, shape, block }: Description): Declared[] {
  const { element, scaling } = FORMATS[format];
  const { count, columns } = extentOf(shape);
  const rowBytes = element.bits === 6 ? sixBitRowBytes(columns) : Math.ceil((columns * element.bits) / 8);
  return [
    declare(`${name}.elements`, "U8", [...shape.slice(0, -1), rowBytes]),
    declare(`${name}.scales`, SCALE_DTYPES[scaling], scaleShapeOf(format, shape, block)),
    ...(scaling === "e4m3" ? [declare(`${name}.tensor_scale`, "F32", [count])] : []),
  ];
}

function parseDescription(text: string): Description {
  let fields: Json | undefined;
  try {
    fields = JSON.parse(text);
  } catch {
    // The fault below covers it.
  }
  const { format, shape, block } = fields ?? {};
  const isShape = isSizeList(shape) && (shape.length === 2 || shape.length === 3) && !shape.includes(0);
  const isBlock = (): boolean =>
    FORMATS[format as FormatName].scaling === "f32"
      ? block === "row" || block === "tensor" || isTile(block)
      : block === undefined;
  if (typeof format === "string" && isQuantized(format) && isShape && isBlock())
    return { format: format as FormatName, shape, block };
  throw new Fault(`has the description ${quote(text)}, which this release does not understand`);
}

export const narrowfloat: Layout = {
  name: "narrowfloat",
  claim(elements, { stored, metadata }) {
    const [, name] = /^(.*)\.elements$/s.exec(elements.name) ?? [];
    const version = metadata.get(VERSION_KEY);
    if (name === undefined || version === undefined || elements.dtype !== "U8") return undefined;
    return {
      name,
      stored: [elements, stored.get(`${name}.scales`), stored.get(`${name}.tensor_scale`)],
      decode() {
        if (version !== VERSION)
          throw new Fault(`is in version ${quote(version)} of narrowfloat's layout, and needs a later release`);
        const description = parseDescription(metadata.get(descriptionKey(name)) ?? "");
        const [, scales, tensorScale] = declareParts(name, description).map((part) =>
          expectPart(stored.get(part.name), part.name, [part.dtype], part.shape),
        );
        if (!tensorScale && stored.has(`${name}.tensor_scale`))
          throw new Fault("has a tensor scale, which its format does not use");
        return { shape: description.shape, codes: rowMajor({ ...description, elements, scales, tensorScale }) };
      },
    };
  },
};
