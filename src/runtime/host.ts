// All that differs between JavaScript hosts. Node's modules are fetched at run time, so bundlers never see them.

import { WORKER_SOURCE } from "./generated.ts";

export interface Thread {
  /** Settles once the worker has answered its first message, or has failed. */
  readonly ready: Promise<void>;
  send(message: unknown): void;
  stop(): void;
}

function nodeThreads(): typeof import("node:worker_threads") | undefined {
  return globalThis.process?.getBuiltinModule?.("node:worker_threads");
}

export function coreCount(): number {
  const cores = globalThis.process?.getBuiltinModule?.("node:os").availableParallelism();
  return cores ?? globalThis.navigator?.hardwareConcurrency ?? 1;
}

/** Why this host cannot run threads, if it cannot. */
export function threadObstacle(): string | undefined {
  if (nodeThreads()) return undefined;
  if (typeof Worker === "undefined") return "this host has no workers";
  if (globalThis.crossOriginIsolated) return undefined;
  return "the page is not cross-origin isolated. Send the headers Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp";
}

/** A page's main thread must not call `Atomics.wait`. */
export function mayBlock(): boolean {
  return typeof document === "undefined";
}

function startNodeThread(threads: typeof import("node:worker_threads")): Thread {
  // Without the parent's flags, such as --input-type and loaders, which are meant for its own script.
  const worker = new threads.Worker(WORKER_SOURCE, { eval: true, execArgv: [], env: {} });
  const ready = new Promise<void>((resolve, reject) => {
    worker.on("error", reject);
    worker.once("exit", () => reject(new Error("it exited")));
    worker.once("message", () => {
      worker.unref();
      resolve();
    });
  });
  return { ready, send: (message) => worker.postMessage(message), stop: () => void worker.terminate() };
}

function startWebThread(): Thread {
  const url = URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" }));
  const worker = new Worker(url);
  const ready = new Promise<void>((resolve, reject) => {
    worker.onmessage = () => resolve();
    worker.onerror = (event) => reject(new Error(event.message ?? "a content security policy needs worker-src blob:"));
  }).finally(() => URL.revokeObjectURL(url));
  return { ready, send: (message) => worker.postMessage(message), stop: () => worker.terminate() };
}

/** Node's workers are preferred wherever they exist, as only they can let the process exit. */
export function startThread(): Thread {
  const threads = nodeThreads();
  return threads ? startNodeThread(threads) : startWebThread();
}
