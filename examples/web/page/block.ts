// What one outlier does to the values that share its scale.

import { dot, type PlotOptions, rectY, ruleY, text } from "@observablehq/plot";
import type { FormatName } from "narrowfloat";
import { percent } from "../../../dist/bench/wording.js";
import { gaussian } from "../../../dist/core/random.js";
import { RelativeError } from "../../../dist/formats/relative-error.js";
import type { QuantizedBlock } from "../worker/numbers.ts";
import { Chart } from "./chart.ts";
import { find, showTable } from "./dom.ts";
import type { Helper } from "./workers.ts";

const FORMATS: readonly FormatName[] = ["mxfp4", "nvfp4", "hif4"];
const LENGTH = 32;
const OUTLIER = 5;
/** The chart is cut off here, in standard deviations, so that the ordinary values stay visible. */
const SHOWN = 3.5;

const others = (values: Float32Array): Float32Array => values.filter((_, place) => place !== OUTLIER);

function chartOf(values: Float32Array, blocks: readonly QuantizedBlock[]): PlotOptions {
  const cut = (value: number): number => Math.max(-SHOWN, Math.min(SHOWN, value));
  const places = blocks.flatMap(({ format, stored, steps }) =>
    Array.from(values, (value, place) => ({ format, place, value, stored: stored[place], band: steps[place] / 2 })),
  );
  const across = (half: number) => ({
    fy: "format",
    x1: ({ place }: { place: number }) => place - half,
    x2: ({ place }: { place: number }) => place + half,
  });
  const isOff = ({ value }: { value: number }): boolean => Math.abs(value) > SHOWN;
  return {
    ariaLabel: "The values of a block, and what each format stores",
    height: 390,
    marginLeft: 30,
    marginRight: 0,
    marginBottom: 8,
    x: { axis: null },
    y: { domain: [-SHOWN, SHOWN], ticks: [-2, 0, 2], tickFormat: "d", label: null },
    fy: { domain: FORMATS, label: null, padding: 0.12, axis: null },
    color: { domain: FORMATS },
    marks: [
      rectY(places, { ...across(0.5), y1: (at) => cut(-at.band), y2: (at) => cut(at.band), fill: "var(--line)" }),
      rectY(places, { ...across(0.32), y: (at) => cut(at.stored), fill: "format" }),
      ruleY([0], { strokeOpacity: 0.4 }),
      dot(places, { fy: "format", x: "place", y: "value", fill: "currentColor", r: 2.5, filter: (at) => !isOff(at) }),
      text(places.filter(isOff), {
        fy: "format",
        x: "place",
        y: (at) => cut(at.value),
        text: (at) => `↑ ${Number(at.stored.toPrecision(3))}`,
        textAnchor: "start",
        dx: 10,
        dy: 6,
      }),
      text(FORMATS, { fy: (name) => name, frameAnchor: "top-right", fontWeight: "bold" }),
    ],
  };
}

export function setUpBlock(section: HTMLElement, helper: Helper): void {
  const slider = find<HTMLInputElement>(".outlier", section);
  const chart = new Chart(find(".chart", section));
  let seed = 1;

  const update = async (): Promise<void> => {
    const calm = gaussian(LENGTH, seed);
    const size = 2 ** slider.valueAsNumber;
    const values = slider.valueAsNumber > 0 ? calm.with(OUTLIER, size) : calm;
    slider.ariaValueText = values === calm ? "none" : `${Number(size.toPrecision(3))} times the typical value`;
    find(".size", section).textContent = slider.ariaValueText;
    const [without, blocks] = await helper.call((tasks) =>
      Promise.all([calm, values].map((each) => tasks.quantizeBlock(each, FORMATS))),
    );
    chart.show(() => chartOf(values, blocks));
    const errorOf = ({ stored }: QuantizedBlock): string =>
      percent(new RelativeError().add(others(stored), others(calm)).value);
    const rows = blocks.map((block, index) => [
      block.format,
      errorOf(without[index]),
      errorOf(block),
      String(others(block.stored).filter((value) => value === 0).length),
    ]);
    showTable(section, ["The other 31", "Error with no outlier", "Error now", "Zeros now"], rows);
  };
  slider.oninput = update;
  find(".redraw", section).onclick = () => {
    seed++;
    void update();
  };
  void update();
}
