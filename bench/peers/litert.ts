import { cpSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { loadAndCompile, loadLiteRt, Tensor } from "@litertjs/core";
import type { Peer } from "../contender.ts";
import { quantizeInt4 } from "./int4.ts";
import { fullyConnectedModel } from "./tflite-model.ts";

const MODULES = join(import.meta.dirname, "../node_modules");

/** LiteRT.js is written for browsers: it wants `self`, `importScripts`, and its scripts where they load as CommonJS. */
function imitateWebWorker(): string {
  const folder = join(MODULES, ".cache/litert");
  cpSync(join(MODULES, "@litertjs/core/wasm"), folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), '{ "type": "commonjs" }');
  const require = createRequire(import.meta.url);
  Object.assign(globalThis, {
    self: globalThis,
    importScripts: (path: string) => Object.assign(globalThis, { ModuleFactory: require(path) }),
  });
  return folder;
}

/** int4 weights with one scale per row. LiteRT.js quantizes the activations to int8 on each call. */
export async function liteRtInt4(threads: number): Promise<Peer> {
  await loadLiteRt(imitateWebWorker(), { threads: threads > 1 });
  return (matrix) => {
    const { n, k } = matrix;
    const int4 = quantizeInt4(matrix, k, 0);
    return {
      bytes: int4.nibbles.byteLength + int4.scales.byteLength,
      weight: int4.weight,
      tolerance: 0.02,
      async load(m, copies) {
        // The copies form one tall matrix. As separate models, each would have its own threads, spinning beside the rest.
        const nibbles = Buffer.concat(Array(copies).fill(int4.nibbles));
        const scales = new Float32Array(copies * n).map((_, row) => int4.scales[row % n]);
        const bytes = fullyConnectedModel(nibbles, scales, m, k);
        const model = await loadAndCompile(bytes, { accelerator: "wasm", cpuOptions: { numThreads: threads } });
        return {
          copiesPerRun: copies,
          async run(x) {
            const input = new Tensor(x as Float32Array<ArrayBuffer>, [m, k]);
            const [output] = await model.run([input]);
            const y = output.toTypedArray() as Float32Array;
            input.delete();
            output.delete();
            return y;
          },
          dispose: () => model.delete(),
        };
      },
    };
  };
}
