// compressed-tensors' 4-bit weights: P.weight_packed, P.weight_scale, and for NVFP4 P.weight_global_scale, which divides.

import { Fault } from "../errors.ts";
import { FLOAT_DTYPES } from "./bare.ts";
import type { Layout } from "./logical.ts";
import { expectPart, rowMajor, scalarShapes, scaleShapeOf, unpackedShape } from "./row-major.ts";

export const compressedTensors: Layout = {
  name: "compressed-tensors",
  claim(elements, { stored }) {
    if (!elements.name.endsWith(".weight_packed")) return undefined;
    const name = elements.name.slice(0, -"_packed".length);
    const [scalesName, globalName] = [`${name}_scale`, `${name}_global_scale`];
    const [scales, global] = [stored.get(scalesName), stored.get(globalName)];
    return {
      name,
      stored: [elements, scales, global],
      decode() {
        if (elements.dtype !== "U8") throw new Fault("holds packed integers, which are not supported");
        const shape = unpackedShape(elements, 2);
        const format = global || scales?.dtype === "F8_E4M3" ? "nvfp4" : "mxfp4";
        expectPart(
          scales,
          scalesName,
          format === "nvfp4" ? ["F8_E4M3"] : ["U8", "F8_E8M0"],
          scaleShapeOf(format, shape),
        );
        if (format === "nvfp4") expectPart(global, globalName, FLOAT_DTYPES, ...scalarShapes(shape));
        return {
          shape,
          codes: rowMajor({ format, shape, elements, scales, tensorScale: global, tensorScaleDivides: true }),
        };
      },
    };
  },
};
