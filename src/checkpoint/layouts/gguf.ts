// GGUF's quantized types. NVFP4 may have a tensor scale, X.scale beside X.weight, which multiplies.

import { readStored } from "../containers/stored.ts";
import { GGUF_FORMATS, splitBlocks } from "./gguf-blocks.ts";
import { extentOf, type Layout } from "./logical.ts";
import { expectPart, readTensorScale, scalarShapes } from "./row-major.ts";

export const gguf: Layout = {
  name: "gguf",
  claim(elements, { stored }) {
    const { name, dtype, shape, byteLength } = elements;
    if (!Object.hasOwn(GGUF_FORMATS, dtype)) return undefined;
    const [format] = GGUF_FORMATS[dtype];
    const hasScale = format === "nvfp4" && name.endsWith(".weight");
    const scale = hasScale ? stored.get(name.replace(/weight$/, "scale")) : undefined;
    const { count, rows, columns } = extentOf(shape);
    const rowBytes = byteLength / count / rows;
    return {
      name,
      stored: [elements, scale],
      decode() {
        if (scale) expectPart(scale, scale.name, ["F32"], ...scalarShapes(shape));
        return {
          shape,
          codes: {
            format,
            rowStep: 1,
            async parts({ matrix, begin, end }, allocate) {
              const first = matrix * rows;
              const blocks = await readStored(elements, (first + begin) * rowBytes, (first + end) * rowBytes, allocate);
              const tensorScale = scale && (await readTensorScale(scale, matrix));
              return { format, shape: [end - begin, columns], ...splitBlocks(dtype, blocks, allocate), tensorScale };
            },
          },
        };
      },
    };
  },
};
