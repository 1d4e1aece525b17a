import { gaussian } from "../../../src/core/random.ts";
import { createEngine } from "./host.ts";

const [N, K, M] = [1024, 1024, 32];
export const WEIGHTS = gaussian(N * K, 5);
export const RECIPE = { shape: [N, K], format: "mxfp4" };
export const X = gaussian(M * K, 6);

async function answers() {
  using engine = await createEngine({ threads: 1, simd: "plain" });
  const w = engine.quantize(WEIGHTS, RECIPE);
  return [engine.matmul(X, w), w.dequantize()];
}

/** What a plain engine gives for the product, and for the weights. Both are too large to count as brief jobs. */
export const [Y, STORED] = await answers();
