// Element types on one logarithmic axis, and what each makes of a number.

import { dot, type PlotOptions, ruleX, tickX } from "@observablehq/plot";
import { ELEMENTS, type ElementName, valueTable } from "../../../dist/formats/elements.js";
import { FORMATS } from "../../../dist/formats/formats.js";
import type { Encoded } from "../worker/numbers.ts";
import { Chart } from "./chart.ts";
import { checkboxes, element, find, showTable } from "./dom.ts";
import type { Helper } from "./workers.ts";

type Range = readonly [number, number];

const TYPES = (Object.keys(ELEMENTS) as ElementName[]).sort((a, b) => ELEMENTS[a].bits - ELEMENTS[b].bits);
const FIRST_TYPES: readonly ElementName[] = ["e2m1", "e2m3", "e4m3", "e5m2", "hif8"];
/** The close view runs from the number over this to the number times it. */
const NEAR = 2;
const HIF8_EXPONENT_BITS: Record<string, number> = { "11": 4, "10": 3, "01": 2, "001": 1, "0001": 0, "0000": 0 };

/** Takes decimals, a typographic minus, "inf" and "nan". Undefined if it is no number. */
function parseNumber(text: string): number | undefined {
  const plain = text
    .trim()
    .toLowerCase()
    .replaceAll("−", "-")
    .replace(/inf(inity)?/, "Infinity");
  if (plain === "nan") return Number.NaN;
  const number = Number(plain);
  if (/^$|^0[box]/.test(plain) || Number.isNaN(number)) return undefined;
  // Below even binary64's range, it is still not zero.
  return number === 0 && /^[^e]*[1-9]/.test(plain) ? Math.sign(1 / number) * Number.MIN_VALUE : number;
}

function groupBits(type: ElementName, code: number): string {
  const { kind, bits, mantissaBits } = ELEMENTS[type];
  const digits = code.toString(2).padStart(bits, "0");
  if (kind === "e8m0") return digits;
  const [prefix, exponentBits] =
    kind === "hif8"
      ? (Object.entries(HIF8_EXPONENT_BITS).find(([each]) => digits.startsWith(each, 1)) as [string, number])
      : ["", bits - 1 - mantissaBits];
  const exponent = 1 + prefix.length;
  const fraction = exponent + exponentBits;
  return [digits[0], prefix, digits.slice(exponent, fraction), digits.slice(fraction)].filter(Boolean).join(" ");
}

function describeError(type: ElementName, number: number, value: number): string {
  if (value === number || Object.is(value, number)) return "exact";
  if (Number.isNaN(value)) return "not held";
  if (Math.abs(number) > ELEMENTS[type].max) return "too large";
  if (number === 0) return "has no zero";
  return value === 0 || Math.abs(number) < ELEMENTS[type].minPositive / 2
    ? "too small"
    : `${(100 * Math.abs(value / number - 1)).toPrecision(2)}%`;
}

function rowOf(encoded: Encoded, number: number): (Node | string)[] {
  const { type } = encoded;
  const users = Object.values(FORMATS).filter((format) => format.element.name === type);
  const usedIn = users.map(({ name }) => name).join(", ");
  if ("refusal" in encoded) return [type, "", "", encoded.refusal, usedIn];
  const { code, value } = encoded;
  const digits = Number.isSafeInteger(value) ? value : Number(value.toPrecision(7));
  const shown = Object.is(value, -0) ? "-0" : String(digits);
  return [type, element("code", {}, groupBits(type, code)), shown, describeError(type, number, value), usedIn];
}

/** Of values that share a pixel, only the first is drawn. */
function marksOf(type: ElementName, [least, most]: Range, width: number): { type: ElementName; value: number }[] {
  const byPixel = new Map<number, number>();
  for (const value of valueTable(type)) {
    if (value >= least && value <= most)
      byPixel.set(Math.round((width * Math.log(value)) / Math.log(most / least)), value);
  }
  return [...byPixel.values()].map((value) => ({ type, value }));
}

function rulers(results: readonly Encoded[], size: number, range: Range, label: string, width: number): PlotOptions {
  const types = results.map(({ type }) => type);
  const isShown = (value: number): boolean => value >= range[0] && value <= range[1];
  const stored = results.flatMap((each) => ("value" in each ? { ...each, value: Math.abs(each.value) } : []));
  const tickFormat = (value: number): string =>
    value < 0.01 || value >= 1e5
      ? value.toExponential(range[1] / range[0] < 10 ? 1 : 0)
      : String(+value.toPrecision(3));
  const count = Math.floor(width / 110) + 1;
  const [low, high] = range.map(Math.log10);
  const stride = Math.ceil((high - low) / count);
  const ticks = Array.from({ length: count + 1 }, (_, index) =>
    high - low < 2
      ? Number((10 ** (low + ((high - low) * index) / count)).toPrecision(2))
      : 10 ** (stride * (Math.ceil(low / stride) + index)),
  );
  return {
    ariaLabel: label,
    height: 28 * types.length + 50,
    marginLeft: 72,
    marginBottom: 40,
    x: { type: "log", domain: range, ticks: ticks.filter(isShown), tickFormat, label, labelArrow: false, inset: 6 },
    y: { domain: types, label: null, tickSize: 0, padding: 0.25 },
    color: { domain: types },
    marks: [
      tickX(
        types.flatMap((type) => marksOf(type, range, width)),
        { x: "value", y: "type", stroke: "type" },
      ),
      ruleX([size].filter(isShown), { strokeDasharray: "3 3" }),
      dot(
        stored.filter(({ value }) => isShown(value)),
        { x: "value", y: "type", fill: "currentColor", r: 3.5 },
      ),
    ],
  };
}

export function setUpRulers(section: HTMLElement, helper: Helper): void {
  const chosenTypes = checkboxes(find(".types", section), TYPES, FIRST_TYPES);
  const input = find<HTMLInputElement>(".number", section);
  const [whole, near] = [".whole", ".near"].map((name) => new Chart(find(name, section)));
  const error = find(".error", section);

  const update = async (): Promise<void> => {
    const types = chosenTypes();
    const typed = parseNumber(input.value);
    const number = typed ?? Number.NaN;
    const results = await helper.call((tasks) => tasks.encodeNumber(number, types));
    error.textContent = typed === undefined ? "Type a number, such as 0.1, -448 or 3e-5." : "";
    if (types.length === 0) error.textContent = "Tick at least one type.";
    const size = Math.abs(Math.fround(number));
    const chosen = types.map((type) => ELEMENTS[type]);
    const range: Range = [
      Math.min(...chosen.map((each) => each.minPositive)),
      Math.max(...chosen.map(({ max }) => max)),
    ];
    const view = (shown: Range, label: string) => (width: number) => rulers(results, size, shown, label, width);
    const hasPlace = types.length > 0 && size > 0 && size < Infinity;
    whole.show(types.length > 0 ? view(range, "All values") : undefined);
    near.show(hasPlace ? view([size / NEAR, size * NEAR], "Near the number: dots are where it goes") : undefined);
    const rows = typed === undefined ? [] : results.map((encoded) => rowOf(encoded, number));
    showTable(section, ["Type", "Bits", "Stored", "Error", "Used in"], rows);
  };
  section.oninput = update;
  void update();
}
