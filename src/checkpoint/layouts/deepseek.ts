// DeepSeek and Qwen: tiled FP8 with P.weight_scale_inv, which multiplies. V4 calls it P.scale, and has MXFP4 experts as I8.

import { countOf } from "../containers/stored.ts";
import { FLOAT_DTYPES } from "./bare.ts";
import type { Layout } from "./logical.ts";
import { expectPart, hasShape, rowMajor, scaleShapeOf, unpackedShape } from "./row-major.ts";
import { elementOfFp8, tilesIn, unknownTiles } from "./tiles.ts";

const E8M0_DTYPES = ["F8_E8M0", "U8"];

export const deepseek: Layout = {
  name: "deepseek",
  claim(elements, { stored, quantization }) {
    const { name, dtype } = elements;
    const fp8 = elementOfFp8(elements);
    const v4Scales = name.endsWith(".weight") ? stored.get(name.replace(/weight$/, "scale")) : undefined;
    const scales = stored.get(`${name}_scale_inv`) ?? v4Scales;
    if (!scales || !(fp8 || dtype === "I8")) return undefined;
    return {
      name,
      stored: [elements, scales],
      decode() {
        const shape = unpackedShape(elements, fp8 ? 1 : 2);
        if (!fp8) {
          expectPart(scales, scales.name, E8M0_DTYPES, scaleShapeOf("mxfp4", shape));
          return { shape, codes: rowMajor({ format: "mxfp4", shape, elements, scales }) };
        }
        expectPart(scales, scales.name, [...FLOAT_DTYPES, ...E8M0_DTYPES]);
        const format = `fp8-${fp8}` as const;
        const tiles = tilesIn(quantization);
        const tile = tiles.find((each) => hasShape(scales, scaleShapeOf(format, shape, each)));
        if (!tile && (tiles.length > 0 || countOf(scales.shape) !== 1))
          throw unknownTiles(scales, format, shape, tiles);
        const isMx = String(tile) === "1,32" && E8M0_DTYPES.includes(scales.dtype);
        const recipe = isMx ? { format: `mxfp8-${fp8}` as const } : { format, block: tile ?? ("tensor" as const) };
        return { shape, codes: rowMajor({ ...recipe, shape, elements, scales }) };
      },
    };
  },
};
