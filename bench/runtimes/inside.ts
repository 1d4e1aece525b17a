// What runs inside each runtime: `narrowfloat bench`'s code with the peers beside it, or the checks of steadiness.

import type { Peer } from "../../dist/bench/contender.js";
import type { BenchResult } from "../../dist/bench/plan.js";
import { measureProducts } from "../../dist/bench/products.js";
import { runtimeName } from "../../dist/runtime/host.js";
import { liteRtInt4 } from "../peers/litert.ts";
import { onnxruntime } from "../peers/onnxruntime.ts";
import { PEERS, ROW_COUNTS, SHAPES } from "../workload.ts";
import { measureSteadiness, type Steadiness } from "./steadiness.ts";

export interface Request {
  /** Products are measured on so many threads. Without it, steadiness is. */
  readonly threads?: number;
  readonly rounds: number;
  readonly hasLiteRt?: boolean;
}

export type Products = BenchResult & { readonly runtime: string };

export default async function measure({ threads, rounds, hasLiteRt }: Request): Promise<Products | Steadiness> {
  if (threads === undefined) return measureSteadiness(rounds);
  const folder = new URL("peers/", import.meta.url);
  const ort = onnxruntime(threads, folder.protocol === "file:" ? undefined : folder);
  const peers = new Map<string, Peer>([
    [PEERS.f32, ort.f32],
    [PEERS.nBits, ort.nBits],
  ]);
  if (hasLiteRt) peers.set(PEERS.liteRt, await liteRtInt4(threads, folder));
  const formats = ["mxfp4", "nvfp4", "fp8-e4m3", "bf16"] as const;
  const result = await measureProducts({ threads, rounds, peers, formats, shapes: [SHAPES[0]], rows: ROW_COUNTS });
  // The peers' threads would keep the process alive.
  if (folder.protocol === "file:") setTimeout(() => process.exit(), 500);
  return { runtime: runtimeName(), ...result };
}
