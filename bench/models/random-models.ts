// Checkpoints of real shapes with random weights, written a piece at a time.

import { appendFileSync, existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { declare, planSafetensors } from "../../dist/checkpoint/containers/safetensors.js";
import type { Declared } from "../../dist/checkpoint/containers/stored.js";
import { architectureOf } from "../../dist/checkpoint/models/architecture.js";
import { Settings } from "../../dist/checkpoint/models/settings.js";
import { gaussian, seededUniform } from "../../dist/core/random.js";
import type { Engine } from "../../dist/index.js";
import { assemble } from "../../dist/llm/weights.js";

/** Tensors are cut from this many random values, at random offsets. */
const POOL_VALUES = 2 ** 24;
const PIECE_BYTES = 2 ** 23;
const DEVIATION = 0.02;
/** E8M0 for 2⁻⁷, which gives uniform E2M1 codes about that deviation. */
const SCALE_CODE = 120;

/** BF16, with gpt-oss's experts in MXFP4 as it is published. */
function tensorsOf(config: object): Declared[] {
  const tensors = new Map<string, Declared>();
  const add = (name: string, shape: readonly number[], dtype = "BF16"): void => {
    tensors.set(name, declare(name, dtype, shape));
  };
  assemble<void, void, void>(architectureOf(new Settings("the config", config)), {
    has: (name: string) => /\.experts\.(gate_up|down)_proj$/.test(name),
    table: add,
    vector: (name: string, length: number) => add(name, [length]),
    linear({ weight, bias, shape }) {
      if (bias) add(bias, shape.slice(0, -1));
      if (shape.length === 2) return add(weight, shape);
      const blocks = [shape[0], shape[1], shape[2] / 32];
      add(`${weight}_blocks`, [...blocks, 16], "U8");
      add(`${weight}_scales`, blocks, "U8");
    },
  });
  return [...tensors.values()];
}

/** Does nothing if the folder is there. `files` are written beside the weights, as JSON. */
export function writeRandomModel(engine: Engine, folder: string, files: Record<string, object>): void {
  if (existsSync(folder)) return;
  const unfinished = `${folder}.partial`;
  rmSync(unfinished, { recursive: true, force: true });
  mkdirSync(unfinished, { recursive: true });
  for (const [name, content] of Object.entries(files)) writeFileSync(join(unfinished, name), JSON.stringify(content));

  const uniform = seededUniform(1);
  const bf16 = (values: Float32Array): Uint8Array => new Uint8Array(engine.encode(values, "bf16").buffer);
  const weights = bf16(gaussian(POOL_VALUES, 2, DEVIATION));
  const pools: [RegExp, Uint8Array][] = [
    [/norm\.weight$/, bf16(new Float32Array(POOL_VALUES).fill(1))],
    [/_blocks$/, weights.map(() => 256 * uniform())],
    [/_scales$/, weights.map(() => SCALE_CODE)],
  ];
  const path = join(unfinished, "model.safetensors");
  const { header, offsets } = planSafetensors(tensorsOf(files["config.json"]), {});
  writeFileSync(path, header);
  for (const { name, byteLength } of offsets.keys()) {
    const pool = pools.find(([pattern]) => pattern.test(name))?.[1] ?? weights;
    for (let left = byteLength; left > 0; left -= PIECE_BYTES) {
      const start = 2 * Math.floor((uniform() * (pool.length - PIECE_BYTES)) / 2);
      appendFileSync(path, pool.subarray(start, start + Math.min(left, PIECE_BYTES)));
    }
  }
  renameSync(unfinished, folder);
}
