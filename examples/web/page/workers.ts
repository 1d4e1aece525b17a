import { type Remote, wrap } from "comlink";
import type { Tasks } from "../worker/main.ts";

/** A worker, with its tasks as functions. */
export class Helper {
  readonly #worker = new Worker("worker.js", { type: "module" });
  readonly #tasks = wrap<Tasks>(this.#worker);
  readonly #failure = new Promise<never>((_, reject) => {
    this.#worker.onerror = ({ message }) => reject(new Error(message ?? "worker.js could not be loaded"));
  });

  call<Result>(task: (tasks: Remote<Tasks>) => Promise<Result>): Promise<Result> {
    return Promise.race([task(this.#tasks), this.#failure]);
  }

  /** Frees its memory and threads. Calls that are under way never settle. */
  end(): void {
    this.#worker.terminate();
  }
}
