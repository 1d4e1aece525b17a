import { bitsOf, E2M1, type Element } from "./elements.ts";

export type FormatName = "mxfp4" | "nvfp4";
export type ScaleRuleName = "floor" | "rceil" | "even" | "ceil" | "absmax";

/** A block format: elements that share a one-byte scale. */
export interface Format {
  readonly name: FormatName;
  readonly element: Element;
  /** Elements that share a scale. */
  readonly group: number;
  /** Ways to choose the scales, the default first. */
  readonly scaleRules: readonly ScaleRuleName[];
  /** Whether a binary32 scale multiplies the whole tensor. One NaN would ruin it, so such a format refuses NaN and Inf. */
  readonly hasTensorScale: boolean;
}

export const FORMATS: Readonly<Record<FormatName, Format>> = {
  mxfp4: {
    name: "mxfp4",
    element: E2M1,
    group: 32,
    scaleRules: ["floor", "rceil", "even", "ceil"],
    hasTensorScale: false,
  },
  nvfp4: { name: "nvfp4", element: E2M1, group: 16, scaleRules: ["absmax"], hasTensorScale: true },
};

export const FORMAT_NAMES: readonly FormatName[] = Object.keys(FORMATS) as FormatName[];

/** Bytes that the element codes of `count` values take. */
export function elementBytes(format: Format, count: number): number {
  return Math.ceil((count * bitsOf(format.element)) / 8);
}

/** Bytes that the scale codes of `count` values take. */
export function scaleBytes(format: Format, count: number): number {
  return Math.ceil(count / format.group);
}
