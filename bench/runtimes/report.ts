// The results of bench:runtimes as the docs' tables and chart.

import * as Plot from "@observablehq/plot";
import { parseHTML } from "linkedom";
import { renderTable } from "../../dist/cli/table.js";
import { PEERS, ROW_COUNTS, SHAPES } from "../workload.ts";
import type { Products } from "./inside.ts";
import type { Steadiness } from "./steadiness.ts";

export interface RuntimeResult {
  /** One for each thread count. */
  readonly products: readonly Products[];
  readonly steadiness: Steadiness;
}

/** Of MXFP4 with "int8" activations over the fastest 4-bit peer. */
const GOAL = 1.5;
const OURS = "mxfp4 int8";

function rate({ measurements }: Products, contender: string, m: number): number | undefined {
  const found = measurements.find((each) => each.contender === contender && each.m === m);
  return found && found.multiplyAddsPerSecond / 1e9;
}

function ratio(run: Products, ours: string, peers: readonly string[], m: number): number {
  return (rate(run, ours, m) as number) / Math.max(...peers.map((peer) => rate(run, peer, m) ?? 0));
}

/** A row for each runtime, whose cells have a figure for each thread count. */
function table(results: readonly RuntimeResult[], columns: [string, (run: Products) => string][]): string {
  return renderTable(
    ["Runtime", ...columns.map(([title]) => title)],
    results.map(({ products }) => [products[0].runtime, ...columns.map(([, cell]) => products.map(cell).join(" / "))]),
  );
}

const byRows = (title: string, cell: (run: Products, m: number) => string, rows = ROW_COUNTS) =>
  rows.map((m, i): [string, (run: Products) => string] => [i ? `${m}` : `${title}, M = ${m}`, (run) => cell(run, m)]);

const rates = (contender: string, rows?: number[]) =>
  byRows(contender, (run, m) => rate(run, contender, m)?.toFixed(1) ?? "–", rows);

export function tablesOf(results: readonly RuntimeResult[]): Record<string, string> {
  const againstGoal = (run: Products, m: number): string => {
    if (rate(run, PEERS.liteRt, m) === undefined) return "–";
    const value = ratio(run, OURS, [PEERS.liteRt, PEERS.nBits], m);
    return value < GOAL ? `**${value.toFixed(2)}**` : value.toFixed(2);
  };
  return {
    ratios: table(results, [
      ...byRows('"int8" over 4-bit peer', againstGoal),
      ...byRows('"auto" over ORT f32', (run, m) => ratio(run, "mxfp4 auto", [PEERS.f32], m).toFixed(2)),
    ]),
    rates: table(results, [...rates(OURS), ...rates("mxfp4 auto")]),
    others: table(
      results,
      ["nvfp4 auto", "fp8-e4m3 auto", "bf16 auto"].flatMap((name) => rates(name, [1, 128])),
    ),
    steadiness: renderTable(
      ["Runtime", "Timer late by", "Abort takes", ...byRows("Crowded", () => "").map(([title]) => title)],
      results.map(({ products, steadiness: { timerLateness, abortDelay, crowded } }) => [
        products[0].runtime,
        ...[timerLateness, abortDelay].map((time) => `${time.toFixed(0)} ms`),
        ...crowded.map((share) => share.toFixed(2)),
      ]),
    ),
  };
}

/** The rates on the fewest threads, as SVG. */
export function chartOf(results: readonly RuntimeResult[]): string {
  const colours = { [OURS]: "#1b5fa8", [PEERS.liteRt]: "#d9822b", "mxfp4 auto": "#79b4e8", [PEERS.f32]: "#999999" };
  const contenders = Object.keys(colours);
  const runs = results.map(({ products }) => products[0]);
  const bars = runs.flatMap(({ runtime, measurements }) =>
    measurements
      .filter(({ contender }) => contenders.includes(contender))
      .map(({ contender, m, multiplyAddsPerSecond }) => ({ runtime, contender, m, rate: multiplyAddsPerSecond / 1e9 })),
  );
  const place = { x: "rate", y: "contender", fx: "m", fy: "runtime" };
  const svg = Plot.plot({
    document: parseHTML("<html></html>").document,
    width: 900,
    height: 90 + 76 * runs.length,
    marginLeft: 150,
    marginRight: 100,
    marginBottom: 44,
    x: {
      label: `10⁹ multiply-adds a second, weights of ${SHAPES[0].join(" × ")}, threads: ${runs[0].threads}`,
      labelAnchor: "center",
      labelArrow: false,
      insetRight: 28,
      ticks: 4,
    },
    y: { label: null, domain: contenders, tickSize: 0 },
    fx: { label: null, tickFormat: (m: number) => `M = ${m}` },
    fy: { label: null, domain: runs.map(({ runtime }) => runtime), padding: 0.18 },
    color: { domain: contenders, range: Object.values(colours) },
    marks: [
      Plot.barX(bars, { ...place, fill: "contender" }),
      Plot.text(bars, { ...place, text: (bar) => bar.rate.toFixed(1), textAnchor: "start", dx: 3 }),
    ],
  });
  svg.setAttribute("xmlns", "http://www.w3.org/2000/svg");
  svg.setAttribute("style", "background: white; color: black; font-size: 12px");
  return `${svg.outerHTML}\n`;
}
