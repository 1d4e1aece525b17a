// MLX: P.weight as U32 words of codes, and P.scales. Its NVFP4 has no tensor scale.

import type { FormatName } from "../../index.ts";
import { Fault, quote } from "../errors.ts";
import type { Layout } from "./logical.ts";
import { expectPart, hasShape, rowMajor, scaleShapeOf, unpackedShape } from "./row-major.ts";

/** The format of each mode, and the codes in a word. */
const MODES = new Map<unknown, [FormatName, number]>([
  ["mxfp4", ["mxfp4", 8]],
  ["nvfp4", ["nvfp4", 8]],
  ["mxfp8", ["mxfp8-e4m3", 4]],
]);

export const mlx: Layout = {
  name: "mlx",
  claim(elements, { stored, config }) {
    const [, module] = /^(.+)\.weight$/.exec(elements.name) ?? [];
    if (!module || elements.dtype !== "U32") return undefined;
    const scalesName = `${module}.scales`;
    return {
      name: elements.name,
      stored: [elements, stored.get(scalesName), stored.get(`${module}.biases`)],
      decode() {
        const settings = config.quantization?.[module]?.bits ? config.quantization[module] : config.quantization;
        const stated = settings && (settings.mode ?? "affine");
        if (stored.has(`${module}.biases`) || (stated && !MODES.has(stated)))
          throw new Fault(
            `is in MLX's mode ${quote(MODES.has(stated) ? "affine" : (stated ?? "affine"))}, which is not supported`,
          );
        const scales = expectPart(stored.get(scalesName), scalesName, ["U8"]);
        // With no config, the number of words under a scale tells the modes apart.
        const fits = ([format, codes]: [FormatName, number]): boolean =>
          hasShape(scales, scaleShapeOf(format, unpackedShape(elements, codes)));
        const [format, codes] = MODES.get(stated) ?? [...MODES.values()].find(fits) ?? ["mxfp4", 8];
        const shape = unpackedShape(elements, codes);
        expectPart(scales, scalesName, ["U8"], scaleShapeOf(format, shape));
        return { shape, codes: rowMajor({ format, shape, elements, scales }) };
      },
    };
  },
};
