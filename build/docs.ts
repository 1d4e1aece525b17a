// npm run docs: rewrites the tables in docs/formats.md that come from the formats' records.

import { readFileSync, writeFileSync } from "node:fs";
import { markdownTable } from "markdown-table";
import { ELEMENTS, type Element } from "../src/formats/elements.ts";
import { FORMATS, type Format } from "../src/formats/formats.ts";
import { replaceTables } from "./tables.ts";

export const FORMATS_PAGE = new URL("../docs/formats.md", import.meta.url);

const SCALES: Record<Format["scaling"], string> = {
  e8m0: "E8M0",
  e4m3: "E4M3, and binary32 for each matrix",
  f16: "binary16",
  hif4: "E6M2, with 24 flags",
  f32: "binary32",
  none: "",
};

const code = (name: string | undefined): string => (name ? `\`${name}\`` : "");

function number(value: number): string {
  const exponent = Math.log2(value);
  if (Number.isInteger(exponent) && (exponent < -4 || exponent > 16)) return `2^${exponent}`;
  return value < 1e5 ? String(value) : value.toExponential(2).replace("+", "");
}

function formatRow({
  name,
  element,
  scaling,
  block,
  bitsPerValue,
  scaleRules,
  takesSpecials,
  otherNames,
}: Format): string[] {
  const specials = takesSpecials ? (scaling === "none" ? "kept" : "NaN block") : "`RangeError`";
  const size = scaling === "f32" ? "chosen" : String(block ?? "");
  return [
    code(name),
    element.name,
    size,
    SCALES[scaling],
    String(bitsPerValue),
    scaleRules.map(code).join(", "),
    specials,
    otherNames.gguf ?? "",
  ];
}

function elementRow({
  name,
  mantissaBits,
  max,
  minNormal,
  minPositive,
  nanCode,
  infinityCode,
  otherNames,
}: Element): string[] {
  const specials = [infinityCode === undefined ? [] : "Inf", nanCode === undefined ? [] : "NaN"].flat().join(", ");
  return [
    code(name),
    String(mantissaBits),
    ...[max, minNormal, minPositive].map(number),
    specials,
    code(otherNames.pytorch),
    code(otherNames.mlDtypes),
  ];
}

const TABLES: Record<string, string[][]> = {
  formats: [
    ["`format`", "Element", "Block", "Scale", "Bits", "`scale`, default first", "NaN or Inf", "GGUF"],
    ...Object.values(FORMATS).map(formatRow),
  ],
  elements: [
    ["Element", "Mantissa bits", "Largest", "Smallest normal", "Smallest", "Specials", "PyTorch", "ml_dtypes"],
    ...Object.values(ELEMENTS).map(elementRow),
  ],
};

export function withTables(page: string): string {
  const rendered = Object.entries(TABLES).map(([name, rows]) => [name, markdownTable(rows)]);
  return replaceTables(page, "docs", Object.fromEntries(rendered));
}

if (process.argv.includes("--write")) writeFileSync(FORMATS_PAGE, withTables(readFileSync(FORMATS_PAGE, "utf8")));
