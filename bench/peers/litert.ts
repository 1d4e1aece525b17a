import { loadAndCompile, loadLiteRt, Tensor } from "@litertjs/core";
import type { Peer } from "../../dist/bench/contender.js";
import { quantizeInt4 } from "./int4.ts";
import { fullyConnectedModel } from "./tflite-model.ts";

/** LiteRT.js is written for browsers: elsewhere it wants `self` and `importScripts`. Returns where it finds `folder`. */
function imitateWebWorker(folder: URL): string {
  if (folder.protocol !== "file:") return folder.href;
  const require = process.getBuiltinModule("node:module").createRequire(folder);
  globalThis.self ??= globalThis as never;
  Object.assign(globalThis, {
    importScripts: (path: string) => Object.assign(globalThis, { ModuleFactory: require(path) }),
  });
  return process.getBuiltinModule("node:url").fileURLToPath(folder);
}

/** int4 weights with one scale per row. LiteRT.js quantizes the activations to int8 on each call. */
export async function liteRtInt4(threads: number, folder: URL): Promise<Peer> {
  await loadLiteRt(imitateWebWorker(folder), { threads: threads > 1 });
  return (matrix) => {
    const { n, k } = matrix;
    const int4 = quantizeInt4(matrix, k, 0);
    return {
      bytes: int4.nibbles.byteLength + int4.scales.byteLength,
      weight: int4.weight,
      operands: "int8",
      isPeer: true,
      tolerance: 0.02,
      async load(m, copies) {
        // The copies form one tall matrix. As separate models, each would have its own threads, spinning beside the rest.
        const nibbles = new Uint8Array(copies * int4.nibbles.length);
        for (let copy = 0; copy < copies; copy++) nibbles.set(int4.nibbles, copy * int4.nibbles.length);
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
