import { counted } from "../core/counted.ts";
import { FORMATS, type Parts } from "../index.ts";
import { bytesOf } from "./containers/stored.ts";
import { isQuantized, type Logical, slabsOf } from "./layouts/logical.ts";

/** How many of some parts' block scales are NaN or infinite. */
export function countBadScales({ format, scales }: Pick<Parts, "format" | "scales">): number {
  if (!scales) return 0;
  const { scaling } = FORMATS[format];
  let count = 0;
  if (scaling === "f32") {
    for (const scale of scales) count += Number(!Number.isFinite(scale));
    return count;
  }
  // One byte of each scale tells, by having all the bits of `mask`.
  const [step, mask] =
    scaling === "f16" ? [2, 0x7c] : scaling === "e4m3" ? [1, 0x7f] : [scaling === "hif4" ? 4 : 1, 0xff];
  const bytes = bytesOf(scales);
  for (let at = scaling === "f16" ? 1 : 0; at < bytes.length; at += step) count += Number((bytes[at] & mask) === mask);
  return count;
}

/** What is wrong with a tensor's scales, as the rest of a sentence. */
export async function findBadScales(logical: Logical): Promise<string | undefined> {
  const { codes } = logical;
  if (!codes || !isQuantized(codes.format)) return undefined;
  const { format, block } = codes;
  let count = 0;
  for (const rows of slabsOf(logical).filter(({ begin }) => block !== "tensor" || begin === 0)) {
    const { scales, tensorScale = 1 } = await (codes.scales ?? codes.parts)(rows);
    if (!Number.isFinite(tensorScale)) return `has a tensor scale of ${tensorScale}`;
    count += countBadScales({ format, scales });
  }
  const kind = FORMATS[format].scaling.startsWith("f") ? "NaN or infinite" : "NaN";
  return count > 0 ? `has ${counted(count, `${kind} scale`)}` : undefined;
}
