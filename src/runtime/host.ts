// All that differs between JavaScript hosts. Node's modules are fetched at run time, so bundlers never see them.

import { WORKER_SOURCE } from "./generated.ts";

export interface Thread {
  send(message: unknown): void;
  /** Resolves when the thread has let go of its memories. */
  stop(): Promise<unknown>;
}

export interface ThreadListener {
  onMessage(message: unknown): void;
  onFailure(cause: string): void;
}

/** Safari has no `Symbol.dispose`. Compilers that lower `using` look for this symbol there. */
export const DISPOSE: typeof Symbol.dispose = Symbol.dispose ?? Symbol.for("Symbol.dispose");
export const DISPOSE_LATER: typeof Symbol.asyncDispose = Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose");

function nodeThreads(): typeof import("node:worker_threads") | undefined {
  return globalThis.process?.getBuiltinModule?.("node:worker_threads");
}

/** Such as "Node 24.1.0". */
export function runtimeName(): string {
  const { bun, deno, node } = globalThis.process?.versions ?? {};
  if (!node)
    return navigator.userAgent.match(/(Chrome|Firefox|Safari)\/\d+/)?.[0].replace("/", " ") ?? navigator.userAgent;
  return bun ? `Bun ${bun}` : deno ? `Deno ${deno}` : `Node ${node}`;
}

export function coreCount(): number {
  const cores = globalThis.process?.getBuiltinModule?.("node:os")?.availableParallelism();
  return cores ?? globalThis.navigator?.hardwareConcurrency ?? 1;
}

/** Why this host cannot run threads, if it cannot. */
export function threadObstacle(): string | undefined {
  if (nodeThreads()) return undefined;
  if (typeof Worker === "undefined") return "this host has no workers";
  if (globalThis.crossOriginIsolated) return undefined;
  return "the page is not cross-origin isolated. Send the headers Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp";
}

/** Deno holds its event loop up for some 40 ms while a worker starts. */
export function startsThreadsSlowly(): boolean {
  return "Deno" in globalThis;
}

/** A page's main thread must not call `Atomics.wait`. */
export function mayBlock(): boolean {
  return typeof document === "undefined";
}

/** Resolves after timers and input have had a turn. Browsers would delay a `setTimeout` by 4 ms or more. */
export function nextTurn(): Promise<unknown> {
  return new Promise((resolve) => {
    const timers = globalThis.process?.getBuiltinModule?.("node:timers");
    if (timers) return timers.setImmediate(resolve, undefined);
    if (typeof MessageChannel === "undefined") return setTimeout(resolve);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

/** A buffer of this size starts a full collection, where a smaller one starts only a minor one. */
const WEIGHTY_BYTES = 2 ** 28;
let uncountedBytes = 0;

/**
 * V8 does not count shared memory when it decides to collect garbage, so gigabytes of it may lie dead for good. An
 * ordinary buffer is counted, and takes no pages as it is never touched.
 */
export function tellCollector(sharedBytes: number): void {
  uncountedBytes += sharedBytes;
  if (uncountedBytes < WEIGHTY_BYTES / 2) return;
  uncountedBytes = 0;
  try {
    new ArrayBuffer(WEIGHTY_BYTES);
  } catch {
    // The host has collected all that it can before it fails.
  }
}

function startNodeThread(
  { Worker }: typeof import("node:worker_threads"),
  url: string | URL | undefined,
  { onMessage, onFailure }: ThreadListener,
): Thread {
  const script = typeof url === "string" && url.startsWith("file:") ? new URL(url) : url;
  // Without the parent's flags, such as --input-type and loaders, which are meant for its own script.
  const worker = new Worker(script ?? WORKER_SOURCE, { eval: script === undefined, execArgv: [], env: {} });
  worker.on("message", onMessage);
  worker.on("error", (error) => onFailure(String(error)));
  worker.on("exit", () => onFailure("it exited"));
  worker.unref();
  return { send: (message) => worker.postMessage(message), stop: async () => worker.terminate() };
}

let blobUrl: string | undefined;

function startWebThread(url: string | URL | undefined, { onMessage, onFailure }: ThreadListener): Thread {
  if (url === undefined) blobUrl ??= URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" }));
  const worker = new Worker(url ?? (blobUrl as string));
  const refusal = url
    ? `${url} did not load`
    : "a content security policy must allow worker-src blob:, or pass workerUrl";
  worker.onmessage = ({ data }) => onMessage(data);
  worker.onerror = (event) => {
    event.preventDefault();
    onFailure(event.message || refusal);
  };
  const stop = (): Promise<unknown> => {
    worker.terminate();
    // Browsers do not say when it has ended.
    return new Promise((resolve) => setTimeout(resolve, 100));
  };
  return { send: (message) => worker.postMessage(message), stop };
}

/** Node's workers are preferred wherever they exist, as only they can let the process exit. */
export function startThread(url: string | URL | undefined, listener: ThreadListener): Thread {
  const threads = nodeThreads();
  return threads ? startNodeThread(threads, url, listener) : startWebThread(url, listener);
}
