// Each format, described once.

import { ELEMENTS, type Element, INNER_ELEMENTS, type OtherNames } from "./elements.ts";

export type ScaleRuleName = "floor" | "rceil" | "even" | "ceil" | "absmax" | "search" | "deepseek" | "ue8m0" | "none";

/** The values that share a binary32 scale: a row, a matrix, or `[rows, columns]`. */
export type Block = "row" | "tensor" | readonly [number, number];

/** Elements, and the scales that they share. */
export interface Format<Name extends string = FormatName> {
  readonly name: Name;
  readonly element: Element;
  /** The type of the scales. `"hif4"` is E6M2 with its flags; `"e4m3"` comes with a binary32 scale for each matrix. */
  readonly scaling: "e8m0" | "e4m3" | "f16" | "hif4" | "f32" | "none";
  /** Values that share a scale, where the format fixes that. */
  readonly block: number | undefined;
  /** Ways to choose the scales, the default first. */
  readonly scaleRules: readonly ScaleRuleName[];
  /** Whether `quantize` takes NaN and infinity, keeping them or making their block NaN. */
  readonly takesSpecials: boolean;
  /** Scales included, unless the caller chooses their blocks. */
  readonly bitsPerValue: number;
  readonly otherNames: OtherNames;
}

const SCALINGS = {
  e8m0: { block: 32, scaleBits: 8, takesSpecials: true },
  e4m3: { block: 16, scaleBits: 8, takesSpecials: false },
  f16: { block: 32, scaleBits: 16, takesSpecials: false },
  hif4: { block: 64, scaleBits: 32, takesSpecials: true },
  f32: { block: undefined, scaleBits: 32, takesSpecials: false },
  none: { block: undefined, scaleBits: 0, takesSpecials: true },
};

function format<Name extends string>(
  name: Name,
  element: Element,
  scaling: keyof typeof SCALINGS,
  scaleRules: readonly ScaleRuleName[],
  otherNames: OtherNames = {},
): Format<Name> {
  const { block, scaleBits, takesSpecials } = SCALINGS[scaling];
  return Object.freeze({
    name,
    element,
    scaling,
    block,
    scaleRules: Object.freeze(scaleRules),
    takesSpecials,
    bitsPerValue: element.bits + (block ? scaleBits / block : 0),
    otherNames: Object.freeze(otherNames),
  });
}

const MX_RULES: readonly ScaleRuleName[] = ["floor", "rceil", "even", "ceil", "search"];
const FP8_RULES: readonly ScaleRuleName[] = ["absmax", "deepseek", "ue8m0"];

const RECORDS = [
  format("mxfp4", ELEMENTS.e2m1, "e8m0", MX_RULES, { gguf: "MXFP4" }),
  format("nvfp4", ELEMENTS.e2m1, "e4m3", ["absmax", "search"], { gguf: "NVFP4" }),
  format("hif4", INNER_ELEMENTS.e1m2, "hif4", ["absmax", "search"]),
  format("mxfp6-e2m3", ELEMENTS.e2m3, "e8m0", MX_RULES),
  format("mxfp6-e3m2", ELEMENTS.e3m2, "e8m0", MX_RULES),
  format("mxfp8-e4m3", ELEMENTS.e4m3, "e8m0", MX_RULES),
  format("mxfp8-e5m2", ELEMENTS.e5m2, "e8m0", MX_RULES),
  format("mxint8", INNER_ELEMENTS.mxint8, "e8m0", ["floor", "search"]),
  format("q8_0", INNER_ELEMENTS.int8, "f16", [], { gguf: "Q8_0" }),
  format("fp8-e4m3", ELEMENTS.e4m3, "f32", FP8_RULES),
  format("fp8-e5m2", ELEMENTS.e5m2, "f32", FP8_RULES),
  format("hif8", ELEMENTS.hif8, "f32", ["search", "none"]),
  format("bf16", ELEMENTS.bf16, "none", [], { gguf: "BF16" }),
  format("f16", ELEMENTS.f16, "none", [], { gguf: "F16" }),
  format("f32", INNER_ELEMENTS.f32, "none", [], { gguf: "F32" }),
] as const;

export type FormatName = (typeof RECORDS)[number]["name"];

export const FORMAT_NAMES: readonly FormatName[] = RECORDS.map(({ name }) => name);

/** The formats that `quantize` and `fromParts` take. */
export const FORMATS = Object.freeze(Object.fromEntries(RECORDS.map((record) => [record.name, record]))) as Readonly<
  Record<FormatName, Format>
>;

/** The bytes of one scale. HiF4's flags count as part of it. */
export function scaleBytes({ scaling }: Format): number {
  return SCALINGS[scaling].scaleBits / 8;
}
