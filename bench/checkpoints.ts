// npm run bench:checkpoints: loading from a warm page cache beside just reading the file, and converting.

import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { open, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { median } from "../dist/bench/statistics.js";
import { declare, planSafetensors } from "../dist/checkpoint/containers/safetensors.js";
import { type ConvertOptions, convertCheckpoint, openCheckpoint } from "../dist/checkpoint/index.js";
import { renderTable } from "../dist/cli/table.js";
import { gaussian } from "../dist/core/random.js";
import { createEngine } from "../dist/index.js";

const [MATRICES, N, K] = [32, 4096, 4096];
const ROUNDS = 5;
const RECIPES: ConvertOptions[] = [
  { format: "bf16" },
  { format: "fp8-e4m3", layout: "deepseek" },
  { format: "mxfp4" },
  { format: "nvfp4" },
  { format: "mxfp6-e2m3" },
  { format: "hif4" },
  ...(["mxfp4", "nvfp4", "q8_0"] as const).map((format) => ({ format, layout: "gguf" as const })),
];

async function seconds(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** Into a new engine, whose memory has not been touched. */
async function timeLoading(path: string): Promise<number> {
  const engine = await createEngine();
  const time = await seconds(async () => {
    const checkpoint = await openCheckpoint(path);
    for (const name of checkpoint.tensors.keys()) await checkpoint.load(engine, name);
    await checkpoint.close();
  });
  engine.dispose();
  return time;
}

async function readAndDiscard(path: string): Promise<void> {
  const [file, buffer] = [await open(path), new Uint8Array(2 ** 23)];
  while ((await file.read(buffer)).bytesRead > 0);
  await file.close();
}

const folder = mkdtempSync(join(tmpdir(), "narrowfloat-"));
try {
  const engine = await createEngine();
  const source = join(folder, "source.safetensors");
  const tensors = Array.from({ length: MATRICES }, (_, index) => declare(`${index}.weight`, "BF16", [N, K]));
  const matrix = engine.encode(gaussian(N * K, 1, 0.02), "bf16");
  writeFileSync(source, planSafetensors(tensors, {}).header);
  for (const _ of tensors) writeFileSync(source, matrix, { flag: "a" });

  const rows: string[][] = [];
  for (const recipe of RECIPES) {
    const destination = join(folder, recipe.layout === "gguf" ? "out.gguf" : "out");
    let layout = "";
    const converting = await seconds(
      async () => ({ layout } = await convertCheckpoint(engine, source, destination, recipe)),
    );
    const path = layout === "gguf" ? destination : join(destination, "model.safetensors");
    const times: number[][] = [[], [], []];
    for (let round = 0; round < ROUNDS; round++) {
      times[0].push(await timeLoading(path));
      times[1].push(await seconds(() => readFile(path)));
      times[2].push(await seconds(() => readAndDiscard(path)));
    }
    const [loading, keeping, discarding] = times.map(median);
    const figures = [
      statSync(path).size / loading / 1e9,
      keeping / loading,
      discarding / loading,
      (MATRICES * N * K) / converting / 1e9,
    ];
    rows.push([`${recipe.format}, ${layout}`, ...figures.map((figure) => figure.toFixed(2))]);
    rmSync(destination, { recursive: true });
  }
  console.log(
    renderTable(
      ["File", "Loads, GB/s", "Over `readFile`", "Over reading and discarding", "Is written, G values/s"],
      rows,
    ),
  );
} finally {
  rmSync(folder, { recursive: true });
}
