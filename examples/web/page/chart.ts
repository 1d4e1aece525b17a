import { type PlotOptions, plot } from "@observablehq/plot";

/** A place for a chart, which is drawn afresh for each width so that its text keeps its size. */
export class Chart {
  readonly #parent: HTMLElement;
  #describe: ((width: number) => PlotOptions) | undefined;
  #width = 0;

  constructor(parent: HTMLElement) {
    this.#parent = parent;
    new ResizeObserver(() => {
      if (parent.clientWidth !== this.#width) requestAnimationFrame(() => this.show(this.#describe));
    }).observe(parent);
  }

  /** With no argument, it is emptied. */
  show(describe?: (width: number) => PlotOptions): void {
    this.#describe = describe;
    const width = this.#parent.clientWidth;
    this.#width = width;
    this.#parent.replaceChildren(
      ...(describe ? [plot({ width, style: { fontSize: "12px" }, ...describe(width) })] : []),
    );
  }
}
