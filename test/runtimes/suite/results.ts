// Right answers, in one build.

import { gaussian } from "../../../src/core/random.ts";
import * as reference from "../../reference/index.ts";
import { assert, expectSame } from "../../support/assertions.ts";
import { tensorsOf } from "../../support/safetensors.ts";
import { allCases, expectCase, expectElement } from "../../support/vectors.ts";
import { createEngine, ELEMENTS, FORMATS, readBytes, urlOf } from "./host.ts";

const read = async (file) => tensorsOf(await readBytes(urlOf(`conformance/${file}.safetensors`)));
/** Every format, and the ones with a choice of block in ragged tiles too. */
const RECIPES = Object.values(FORMATS).flatMap(({ name, scaling }) =>
  (scaling === "f32" ? [undefined, [16, 48]] : [undefined]).map((block) => ({ format: name, block })),
);
const modesFor = (format) => ["auto", "f32", "bf16", "int8", ...(FORMATS[format].element.bits > 8 ? [] : [format])];
/** Between them, these reach the kernels for one row, for a few, and for whole and partial groups of many. */
const ROW_COUNTS = [1, 2, 3, 4, 7, 9, 10, 11];

export const RESULTS = {
  async "the conformance vectors match"(simd) {
    using engine = await createEngine({ simd });
    const elements = await read("elements");
    for (const name of Object.keys(ELEMENTS)) expectElement(engine, elements, name);
    const cases = await allCases(read);
    assert(cases.length > 300, "vectors are missing");
    for (const vector of cases) expectCase(engine, vector);
  },

  async "every format and mode keeps the accuracy contract"(simd) {
    using engine = await createEngine({ simd, threads: 1 });
    const [n, k] = [69, 100];
    const weights = gaussian(n * k, 1, 0.02);
    const x = gaussian(Math.max(...ROW_COUNTS) * k, 2).map((value, index) => (index === 7 ? 1e4 : value));
    for (const recipe of RECIPES) {
      using w = engine.quantize(weights, { shape: [n, k], ...recipe });
      for (const activations of modesFor(w.format)) {
        const { y, sizes } = reference.product(...reference.operands(activations, x, w.toParts()), k);
        const bound = activations === "f32" || activations === "bf16" ? 2 ** -16 : 2 ** -9;
        for (const m of ROW_COUNTS) {
          const got = engine.matmul(x.subarray(0, m * k), w, { activations });
          const error = reference.worstError(got, { y, sizes: sizes.slice(0, m), n });
          assert(error <= bound, `${w.format} with ${activations} and M = ${m} has error ${error}`);
        }
      }
    }
  },

  async "threads and async calls change no bit"(simd) {
    using alone = await createEngine({ simd, threads: 1 });
    using crowd = await createEngine({ simd, threads: 3 });
    const [n, k] = [523, 1000];
    const [weights, x] = [gaussian(n * k, 3), gaussian(9 * k, 4)];
    for (const recipe of RECIPES) {
      using w = alone.quantize(weights, { shape: [n, k], ...recipe });
      using twin = await crowd.quantizeAsync(weights, { shape: [n, k], ...recipe });
      expectSame(twin.dequantize(), w.dequantize());
      for (const activations of ["auto", "int8"]) {
        const y = alone.matmul(x, w, { activations });
        expectSame(await crowd.matmulAsync(x, twin, { activations }), y);
        expectSame(crowd.matmul(x, twin, { activations }), y);
      }
    }
  },
};

/** SHA-256 of plain results for every format, rule and mode. The inputs are made with exact arithmetic alone. */
export async function plainHash() {
  using engine = await createEngine({ simd: "plain" });
  const [n, k] = [77, 333];
  const values = (length) =>
    new Float32Array(length).map((_, i) => (((i * 7919) % 2003) - 1001) / (1 + ((i * 31) % 97)));
  const [weights, x] = [values(n * k), values(9 * k).reverse()];
  x[8 * k] = Infinity;
  x[8 * k + 1] = -Infinity;
  const results = Object.keys(ELEMENTS).map((name) => engine.decode(engine.encode(weights, name), name));
  for (const recipe of RECIPES) {
    const { scaleRules } = FORMATS[recipe.format];
    for (const scale of scaleRules.length > 0 ? scaleRules : [undefined]) {
      using w = engine.quantize(weights, { shape: [n, k], scale, ...recipe });
      using row = engine.quantize(x.subarray(0, k), { shape: [k], scale, ...recipe });
      results.push(w.dequantize(), engine.matmul(row, w), Float32Array.of(engine.dot(row, weights.subarray(0, k))));
      for (const activations of modesFor(w.format)) {
        for (const m of [1, 9]) results.push(engine.matmul(x.subarray(0, m * k), w, { activations }));
      }
    }
  }
  const digest = await crypto.subtle.digest("SHA-256", await new Blob(results).arrayBuffer());
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
