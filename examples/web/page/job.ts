// Long jobs: progress, cancelling and errors. One runs at a time, as each takes every core and times itself.

import { type ProxyMarked, proxy, type Remote } from "comlink";
import type { OnProgress } from "../../../dist/bench/plan.js";
import type { Tasks } from "../worker/main.ts";
import { element } from "./dom.ts";
import { Helper } from "./workers.ts";

type Task<Result> = (tasks: Remote<Tasks>, onProgress: OnProgress & ProxyMarked) => Promise<Result>;

const BUSY = "Another job is running. Wait for it, or cancel it.";

let isBusy = false;

/** The buttons keep their focus, which `disabled` would drop. */
function setBusy(busy: boolean): void {
  isBusy = busy;
  for (const button of document.querySelectorAll("[data-starts]")) button.ariaDisabled = String(busy);
  for (const error of document.querySelectorAll(".error")) if (error.textContent === BUSY) error.textContent = "";
}

addEventListener(
  "click",
  (event) => {
    if (!isBusy || !(event.target as Element).matches("[data-starts]")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

export class JobPanel {
  readonly #bar = element("progress", { ariaLabel: "Progress" });
  readonly #button: HTMLButtonElement;
  readonly #controls: HTMLElement;
  readonly #status = element("p", { className: "status aside" });
  readonly #error = element("p", { className: "error", role: "alert" });

  constructor(parent: HTMLElement, cancelText = "Cancel") {
    this.#button = element("button", { type: "button" }, cancelText);
    this.#controls = element("div", { className: "controls", hidden: true }, this.#bar, this.#button);
    parent.append(this.#controls, this.#status, this.#error);
  }

  fail(message: string): void {
    this.#error.textContent = message;
  }

  /** Resolves to undefined if the job failed, or could not start. The button calls `cancel`. */
  async run<Result>(job: () => Promise<Result>, cancel: () => void): Promise<Result | undefined> {
    if (isBusy) return void this.fail(BUSY);
    const starter = document.activeElement as HTMLElement;
    setBusy(true);
    this.fail("");
    this.#status.textContent = "";
    this.#bar.removeAttribute("value");
    this.#button.onclick = cancel;
    this.#controls.hidden = false;
    // A field keeps the focus, so that typing ahead presses nothing.
    if (!starter.matches("input")) this.#button.focus({ preventScroll: true });
    try {
      return await job();
    } catch (error) {
      return void this.fail((error as Error).message);
    } finally {
      if (document.activeElement === this.#button) starter.focus({ preventScroll: true });
      this.#controls.hidden = true;
      setBusy(false);
    }
  }

  /** The same in a new worker, which cancelling ends. So does finishing, unless `keep` is there to take it. */
  runInWorker<Result>(task: Task<Result>, keep?: (helper: Helper) => void): Promise<Result | undefined> {
    let cancel = (): void => {};
    const job = async (): Promise<Result | undefined> => {
      const helper = new Helper();
      const cancelled = new Promise<undefined>((resolve) => (cancel = () => resolve(undefined)));
      let [isOver, ending] = [false, ""];
      const onProgress = proxy((text: string, share: number): void => {
        if (isOver) return;
        this.#status.textContent = text;
        this.#bar.value = share;
      });
      let result: Result | undefined;
      try {
        result = await Promise.race([helper.call((tasks) => task(tasks, onProgress)), cancelled]);
        if (result === undefined) ending = "Cancelled.";
        return result;
      } finally {
        isOver = true;
        this.#status.textContent = ending;
        if (result !== undefined && keep) keep(helper);
        else helper.end();
      }
    };
    return this.run(job, () => cancel());
  }
}
