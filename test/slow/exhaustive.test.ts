// npm run test:slow: every binary32 input, against the reference.

import { describe, expect, test } from "vitest";
import * as reference from "../reference/index.ts";
import { startEngines } from "../support/engines.ts";

const BATCH = 2 ** 20;
const [{ engine: plain }, ...relaxed] = await startEngines(1);
const engines = [plain, ...relaxed.slice(0, 1).map(({ engine }) => engine)];

describe.each(["e4m3", "e5m2", "hif8"])("%s", (name) => {
  test.each(["saturate", "special"])("all 2^32 inputs, with %s", { timeout: 3_600_000 }, (overflow) => {
    const type = reference.TYPES[name];
    const patterns = new Uint32Array(BATCH);
    const values = new Float32Array(patterns.buffer);
    const [expected, out] = [Buffer.alloc(BATCH), Buffer.alloc(BATCH)];
    for (let first = 0; first < 2 ** 32; first += BATCH) {
      for (let i = 0; i < BATCH; i++) patterns[i] = first + i;
      for (let i = 0; i < BATCH; i++) expected[i] = reference.encode(values[i], type, overflow === "saturate");
      for (const engine of engines) {
        if (engine.encode(values, name, { overflow, out }).equals(expected)) continue;
        const index = out.findIndex((code, i) => code !== expected[i]);
        expect.fail(
          `${engine.info.simd}: 0x${patterns[index].toString(16)} gave ${out[index]}, not ${expected[index]}`,
        );
      }
    }
  });
});
