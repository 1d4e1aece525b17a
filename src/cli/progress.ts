import { SingleBar } from "cli-progress";
import { printable } from "./terminal.ts";

/** One bar on stderr, if that is a terminal. */
export class ProgressBar {
  readonly #bar = new SingleBar({
    format: "{bar} {percentage}% {task}",
    barsize: 24,
    clearOnComplete: true,
    linewrap: true,
  });
  #isStarted = false;

  readonly onDownload = (file: string, bytes: number, total: number): void =>
    this.show(`Downloading ${file}`, bytes / total);

  readonly show = (task: string, share: number): void => {
    const payload = { task: printable(task) };
    if (this.#isStarted) this.#bar.update(share, payload);
    else this.#bar.start(1, share, payload);
    this.#isStarted = true;
  };

  stop(): void {
    this.#bar.stop();
    this.#isStarted = false;
  }
}
