// `encode` and `decode`, beyond the vectors of conformance.test.ts.

import { describe, expect, test } from "vitest";
import { seededUniform } from "../src/core/random.ts";
import { ELEMENT_NAMES, ELEMENTS, valueTable } from "../src/formats/elements.ts";
import * as reference from "./reference/index.ts";
import { expectSame } from "./support/assertions.ts";
import { startEngines } from "./support/engines.ts";

describe.each(await startEngines(1, 3))("$name", ({ engine, engines }) => {
  test.each(ELEMENT_NAMES.filter((name) => name in reference.TYPES))(
    "%s matches the reference at any length",
    (name) => {
      const type = reference.TYPES[name];
      const uniform = seededUniform(1);
      const [low, high] = [ELEMENTS[name].minPositive / 8, ELEMENTS[name].max * 4].map(Math.log2);
      const draw = (_, i) =>
        i % 3 ? (uniform() - 0.5) * 2 ** (low + uniform() * (high - low)) : reference.fromBits(uniform() * 2 ** 32);
      const values = new Float32Array(300_002).map(draw).map((value) => (type.nan === undefined ? value || 0 : value));
      for (const overflow of ["saturate", "special"]) {
        const expected = values.map((value) => type.values[reference.encode(value, type, overflow === "saturate")]);
        for (const each of engines) {
          for (const end of [1, 2, 32, 34, 4100, values.length]) {
            expectSame(
              each.decode(each.encode(values.subarray(1, end), name, { overflow }), name),
              expected.subarray(1, end),
            );
          }
        }
      }
    },
  );

  test("E8M0 has no negative values", () => {
    expect([...engine.encode(Float32Array.of(-1, -Infinity, -0, 0, 1.49, 1.5), "e8m0")]).toEqual([
      255, 255, 0, 0, 127, 128,
    ]);
  });

  test("out is filled and returned, even over the input", () => {
    const table = valueTable(ELEMENTS.e5m2).subarray(0, 100);
    const values = new Float32Array(200_000).map((_, i) => table[i % 100]);
    const expected = values.slice();
    const codes = Buffer.from(values.buffer, 500_000, values.length);
    expect(engine.encode(values, "e5m2", { out: codes })).toBe(codes);
    expect(engine.decode(codes, "e5m2", { out: values })).toBe(values);
    expectSame(values, expected);
  });
});
