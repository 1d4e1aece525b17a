// gpt-oss: stacks of MXFP4 experts as X_blocks and X_scales, or in OpenAI's own files X.blocks and X.scales.

import type { FormatName } from "../../index.ts";
import { Fault, quote } from "../errors.ts";
import { FLOAT_DTYPES } from "./bare.ts";
import type { Layout, Surroundings } from "./logical.ts";
import { expectPart, rowMajor } from "./row-major.ts";

/** Whether this is the name of gpt-oss's experts, which transformers stores as [E, K, N] unless they are quantized. */
export function isGptOssExperts(name: string, has: Pick<Surroundings["stored"], "has">): boolean {
  return /\.experts\.(gate_up|down)_proj$/.test(name) && has.has(`${name}_bias`);
}

export const gptOss: Layout = {
  name: "gpt-oss",
  claim(elements, { stored }) {
    const { dtype, shape } = elements;
    if (FLOAT_DTYPES.includes(dtype) && shape.length === 3 && isGptOssExperts(elements.name, stored)) {
      const turned = { format: dtype.toLowerCase() as FormatName, shape: [shape[0], shape[2], shape[1]] };
      const decode = () => ({ ...turned, codes: rowMajor({ ...turned, elements, isTransposed: true }) });
      return { name: elements.name, stored: [elements], decode };
    }
    const [, name, separator] = /^(.+)([._])blocks$/.exec(elements.name) ?? [];
    if (!name || dtype !== "U8") return undefined;
    const scalesName = `${name}${separator}scales`;
    return {
      name,
      stored: [elements, stored.get(scalesName)],
      decode() {
        if (shape.length < 3 || shape.length > 4 || shape.at(-1) !== 16 || shape.includes(0))
          throw new Fault(`has blocks of shape ${quote(shape)}, not [E, N, K / 32, 16]`);
        const scales = expectPart(stored.get(scalesName), scalesName, ["U8", "F8_E8M0"], shape.slice(0, -1));
        const values = [...shape.slice(0, -2), 32 * (shape.at(-2) as number)];
        return { shape: values, codes: rowMajor({ format: "mxfp4", shape: values, elements, scales }) };
      },
    };
  },
};
