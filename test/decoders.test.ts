// The kernels of matmul decode with look-ups and bit arithmetic of their own. Each must agree with the value table.

import { describe, expect, test } from "vitest";
import { startEngine } from "../src/core/create.ts";
import { gaussian } from "../src/core/random.ts";
import { valueTable } from "../src/formats/elements.ts";
import { FORMAT_NAMES, FORMATS } from "../src/formats/formats.ts";
import * as reference from "./reference/index.ts";
import { expectSame } from "./support/assertions.ts";
import { hasRelaxedSimd } from "./support/engines.ts";

const K = 8;
const SCALE_OF_ONE = { e8m0: [127], e4m3: [0x38], f16: [0x3c00], hif4: [0xc0, 0, 0, 0], f32: [1] };

/** A matrix whose row n has `codes[n]` in one column, and zeros in the others. */
function partsWith({ name, scaling }, codes, column) {
  const parts = reference.quantize(new Float32Array(codes.length * K), K, name);
  const all = new Uint16Array(codes.length * K).map((_, i) => (i % K === column ? codes[Math.floor(i / K)] : 0));
  parts.elements = reference.packCodes(name, all, K);
  parts.scales?.set(parts.scales.map((_, i) => SCALE_OF_ONE[scaling][i % SCALE_OF_ONE[scaling].length]));
  return { ...parts, tensorScale: 1 };
}

describe.each(hasRelaxedSimd ? ["plain", "relaxed"] : ["plain"])("%s", async (simd) => {
  const engines = await Promise.all(
    [true, false].map((quickSubnormals) => startEngine({ threads: 1, simd }, { quickSubnormals })),
  );

  test.each(Object.values(FORMATS).filter(({ element }) => element.bits <= 16))("every code of $name", (format) => {
    const table = valueTable(format.element);
    const all = [...table.keys()];
    // Without NaN and infinity, a matrix gets the quicker decoders.
    for (const codes of [all, all.filter((code) => Number.isFinite(table[code]))]) {
      for (const column of format.element.bits === 16 ? [2, 5] : Array(K).keys()) {
        const parts = partsWith(format, codes.length < 64 ? [...codes, ...codes, ...codes, ...codes] : codes, column);
        const expected = Float32Array.from(
          { length: parts.shape[0] },
          (_, row) => table[codes[row % codes.length]] + 0,
        );
        for (const engine of engines) {
          using w = engine.fromParts(parts);
          for (const [activations, m] of [
            ["f32", 1],
            ["f32", 3],
            ["auto", 1],
            ["auto", 2],
            ["auto", 9],
          ]) {
            const x = new Float32Array(m * K).map((_, i) => Number(i % K === column));
            expectSame(engine.matmul(x, w, { activations }).subarray(-expected.length), expected);
          }
        }
      }
    }
  });

  test.each(FORMAT_NAMES)("%s gives the same bits however subnormals are decoded", (format) => {
    const [n, k] = [37, 300];
    const spread = (values, binades) => values.map((value, i) => value * 2 ** -((i * 7) % binades));
    const [first, second] = engines.map((engine) => {
      using w = engine.quantize(spread(gaussian(n * k, 1), 31), { shape: [n, k], format });
      return [1, 2, 5].flatMap((m) =>
        [1, 80, 140].flatMap((binades) => [...engine.matmul(spread(gaussian(m * k, 2), binades), w)]),
      );
    });
    expect(first.every(Number.isFinite)).toBe(true);
    expectSame(first, second);
  });
});
