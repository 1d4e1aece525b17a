// `narrowfloat compare` on dropped files.

import { dot, link, type PlotOptions, text } from "@observablehq/plot";
import { type Comparison, type FormatResult, TIMED_ROWS } from "../../../dist/bench/compare.js";
import { giga, percent } from "../../../dist/bench/wording.js";
import { FORMATS } from "../../../dist/formats/formats.js";
import { Chart } from "./chart.ts";
import { find, showTable } from "./dom.ts";
import { onFiles } from "./files.ts";
import { JobPanel } from "./job.ts";

const HEIGHT = 400;
const LABEL_PIXELS = 16;

/** The wide formats' errors are so small that they would squash the rest. */
function hasPlace({ format, weightError }: FormatResult): boolean {
  return FORMATS[format].element.bits <= 8 && weightError > 0 && weightError < Infinity;
}

/** Formats crowd together, so their names stand at the right edge, moved down as far as keeps them apart. */
function chartOf(results: readonly FormatResult[]): PlotOptions {
  const sorted = results.toSorted((a, b) => b.weightError - a.weightError);
  const most = 1.3 * sorted[0].weightError;
  const spread = Math.max(10, most / sorted[sorted.length - 1].weightError);
  const gap = spread ** (LABEL_PIXELS / (HEIGHT - LABEL_PIXELS * 6));
  let above = Infinity;
  const points = sorted.map((result) => {
    above = Math.min(result.weightError, above / gap);
    return { ...result, labelAt: above, width: FORMATS[result.format].element.bits };
  });
  const edge = 1.06 * Math.max(...results.map(({ bitsPerValue }) => bitsPerValue));
  const least = Math.min(above, most / spread) / 1.3;
  const ticks = [1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4].filter((at) => at > least && at < most);
  return {
    ariaLabel: "Error of the weights against bits for each value",
    height: HEIGHT,
    marginLeft: 52,
    marginRight: 90,
    marginBottom: 40,
    x: {
      type: "log",
      domain: [3.8, edge],
      ticks: [4, 5, 6, 7, 8, 16, 32].filter((bits) => bits < edge),
      tickFormat: "d",
      label: "Bits a value",
      grid: true,
    },
    y: { type: "log", domain: [least, most], ticks, tickFormat: "~%", label: "Error of the weights", grid: true },
    color: { type: "ordinal", domain: [4, 6, 8], range: ["var(--accent)", "var(--alert)", "var(--ink)"] },
    marks: [
      link(points, {
        x1: "bitsPerValue",
        y1: "weightError",
        x2: edge,
        y2: "labelAt",
        stroke: "width",
        strokeOpacity: 0.35,
      }),
      dot(points, { x: "bitsPerValue", y: "weightError", fill: "width", r: 4.5, title: "format" }),
      text(points, { x: edge, y: "labelAt", text: "format", fill: "width", textAnchor: "start", dx: 4 }),
    ],
  };
}

function show(section: HTMLElement, chart: Chart, { source, matrices, values, formats, notes }: Comparison): void {
  find(".summary", section).textContent =
    `${source}: ${values.toLocaleString("en")} values in ${matrices} of its matrices`;
  const placed = formats.filter(hasPlace);
  chart.show(placed.length > 0 ? () => chartOf(placed) : undefined);
  showTable(
    section,
    ["Format", "Bits", "Weight error", "Product error", ...TIMED_ROWS.map((m) => `G at M\u00a0=\u00a0${m}`)],
    formats.map((result) => [
      result.format,
      result.bitsPerValue.toFixed(2),
      percent(result.weightError),
      percent(result.productError),
      ...TIMED_ROWS.map((m) => giga(result.matmulMultiplyAddsPerSecond[m])),
    ]),
  );
  const legend =
    "Errors are relative RMS. The chart has the formats of up to 8 bits that lose anything. G is billions of multiply-adds a second, for M rows of activations.";
  find(".notes", section).textContent = [legend, ...notes].join("\n");
}

export function setUpCompare(section: HTMLElement): void {
  const panel = new JobPanel(find(".job", section));
  const chart = new Chart(find(".chart", section));
  const run = async (files: File[], name: string): Promise<void> => {
    const maxValues = Number(find<HTMLSelectElement>(".values", section).value);
    const comparison = await panel.runInWorker((tasks, onProgress) =>
      tasks.compareFormats(files, name, maxValues, onProgress),
    );
    if (comparison) show(section, chart, comparison);
  };
  onFiles(section, run, (message) => panel.fail(message));
  find(".sample", section).onclick = () => run([], "");
}
