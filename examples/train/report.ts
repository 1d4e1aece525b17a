import * as Plot from "@observablehq/plot";
import { parseHTML } from "linkedom";
import { percent } from "../../src/bench/wording.ts";
import type { Run } from "./training.ts";

export const HEADINGS = [
  "recipe",
  "held-out loss",
  "against first",
  "overflowed",
  "flushed",
  "skipped steps",
  "seconds",
];

const finalLoss = ({ curve }: Run): number => curve[curve.length - 1].loss;

export function rowsOf(runs: readonly Run[]): string[][] {
  return runs.map((run) => {
    const excess = finalLoss(run) / finalLoss(runs[0]) - 1;
    const { recipe, worst, skippedSteps, seconds } = run;
    const losses = [finalLoss(run).toFixed(4), `${excess < 0 ? "" : "+"}${percent(excess)}`];
    return [
      recipe,
      ...losses,
      percent(worst.overflowed),
      percent(worst.flushed),
      String(skippedSteps),
      seconds.toFixed(0),
    ];
  });
}

/** How a chart begins, which tells it from other pictures. */
export const CHART_START = '<svg id="held-out-losses"';

const [WIDTH, CHART_HEIGHT, ROW_HEIGHT] = [880, 340, 20];

/** The losses, their distance from the first run's, and the table, which is also the legend. */
export function chartOf(runs: readonly Run[], bigram: number): string {
  const { document } = parseHTML("<html></html>");
  const color = { domain: runs.map(({ recipe }) => recipe), scheme: "tableau10" as const };
  const points = runs.flatMap(({ recipe, curve }) =>
    curve.map(({ step, loss }, index) => ({
      recipe,
      step,
      loss,
      excess: 100 * (loss / runs[0].curve[index].loss - 1),
    })),
  );
  const panel = (y: string, label: string, marks: Plot.Markish[]) =>
    Plot.plot({
      document,
      color,
      width: WIDTH / 2,
      height: CHART_HEIGHT,
      marginTop: 30,
      marginBottom: 40,
      x: { label: "step", labelArrow: false },
      y: { label, labelArrow: false, grid: true, nice: true },
      marks: [...marks, Plot.line(points, { x: "step", y, stroke: "recipe" })],
    });
  const baseline = [
    Plot.ruleY([bigram], { strokeDasharray: "4" }),
    Plot.text([bigram], {
      y: (loss) => loss,
      text: () => `bigram model, ${bigram.toFixed(3)}`,
      frameAnchor: "right",
      dy: 9,
    }),
  ];
  const cells = [HEADINGS, ...rowsOf(runs)].flatMap((row, line) => row.map((text, column) => ({ text, line, column })));
  const table = Plot.plot({
    document,
    color,
    width: WIDTH,
    height: ROW_HEIGHT * (runs.length + 2),
    x: { axis: null, domain: [-1, HEADINGS.length - 0.8] },
    y: { axis: null, domain: [runs.length + 1, -1] },
    marks: [
      Plot.text(cells, { x: "column", y: "line", text: "text", textAnchor: "end" }),
      Plot.dot(runs, { x: () => 0.1, y: (_, index) => index + 1, fill: "recipe", r: 5 }),
    ],
  });
  const parts: [Element, number, number][] = [
    [panel("loss", "held-out loss, nats a byte", baseline), 0, 0],
    [panel("excess", `% above ${runs[0].recipe}`, []), WIDTH / 2, 0],
    [table, 0, CHART_HEIGHT],
  ];
  const groups = parts.map(([part, x, y]) => {
    part.setAttribute("font-size", "12");
    return `<g transform="translate(${x} ${y})">${part.outerHTML}</g>`;
  });
  const size = `width="${WIDTH}" height="${CHART_HEIGHT + ROW_HEIGHT * (runs.length + 2)}"`;
  return `${CHART_START} xmlns="http://www.w3.org/2000/svg" ${size} style="background: white; color: black">${groups.join("")}</svg>\n`;
}
