// `narrowfloat bench` in this browser.

import { barX, type PlotOptions, text } from "@observablehq/plot";
import { type BenchReport, DEFAULT_PLAN } from "../../../dist/bench/plan.js";
import { describeRun, giga, measurementRows, RATE_LEGEND } from "../../../dist/bench/wording.js";
import { counted } from "../../../dist/core/counted.js";
import { FORMAT_NAMES } from "../../../dist/formats/formats.js";
import { Chart } from "./chart.ts";
import { checkboxes, find, showTable } from "./dom.ts";
import { JobPanel } from "./job.ts";

/** The run with the most threads. */
function chartOf({ runs }: BenchReport): PlotOptions {
  const { threads, measurements } = runs[runs.length - 1];
  const bars = measurements.map((each) => ({ ...each, rows: `M = ${each.m}`, rate: each.multiplyAddsPerSecond / 1e9 }));
  const [contenders, rows] = (["contender", "rows"] as const).map((key) => [...new Set(bars.map((bar) => bar[key]))]);
  const label = `Billions of multiply-adds a second, ${counted(threads, "thread")}`;
  const place = { x: "rate", y: "rows", fy: "contender" };
  return {
    ariaLabel: label,
    height: 15 * bars.length + 8 * contenders.length + 60,
    marginLeft: 112,
    marginRight: 36,
    marginBottom: 40,
    x: { label, labelArrow: false, grid: true },
    y: { domain: rows, axis: null },
    fy: { domain: contenders, axis: "left", label: null },
    color: { domain: rows, legend: true },
    marks: [
      barX(bars, { ...place, fill: "rows" }),
      text(bars, { ...place, text: (bar) => giga(bar.multiplyAddsPerSecond), textAnchor: "start", dx: 3 }),
    ],
  };
}

function show(section: HTMLElement, chart: Chart, report: BenchReport): void {
  chart.show(() => chartOf(report));
  const rows = report.runs.flatMap(({ threads, measurements }) =>
    measurementRows(measurements).map(([name, ...cells]) => [name, String(threads), ...cells]),
  );
  showTable(section, ["Format and mode", "Threads", ...DEFAULT_PLAN.rows.map((m) => `M = ${m}`)], rows);
  const runs = report.runs.map((run) => describeRun(report.runtime, run));
  const notes = new Set(report.runs.flatMap((run) => run.notes));
  find(".notes", section).textContent = [...runs, RATE_LEGEND.replaceAll("\n", " "), ...notes].join("\n");

  const download = find<HTMLAnchorElement>(".download", section);
  URL.revokeObjectURL(download.href);
  download.href = URL.createObjectURL(new Blob([JSON.stringify(report, null, 2)], { type: "application/json" }));
  download.hidden = false;
}

export function setUpBench(section: HTMLElement): void {
  const chosenFormats = checkboxes(find(".formats", section), FORMAT_NAMES, DEFAULT_PLAN.formats);
  const panel = new JobPanel(find(".job", section));
  const chart = new Chart(find(".chart", section));
  find(".measure", section).onclick = async () => {
    const formats = chosenFormats();
    if (formats.length === 0) return panel.fail("Tick at least one format.");
    const [n, k] = find<HTMLSelectElement>(".shape", section).value.split("x").map(Number);
    const report = await panel.runInWorker((tasks, onProgress) =>
      tasks.measure({ ...DEFAULT_PLAN, formats, shapes: [[n, k]] }, onProgress),
    );
    if (report) show(section, chart, report);
  };
}
