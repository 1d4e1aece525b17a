import assert from "node:assert/strict";
import asc from "assemblyscript/asc";
import binaryen from "binaryen";

export type Build = "plain" | "relaxed";

const FOLD = ["dce", "remove-unused-names", "precompute-propagate", "optimize-instructions", "vacuum", "merge-blocks"];

/**
 * Binaryen's usual pipeline folds a kernel's loads into one expression tree, after which engines spill registers and
 * run at half speed. These passes fold constants and drop dead code, but leave statements in their written order.
 */
const PASSES = [
  "inlining",
  ...FOLD,
  ...FOLD,
  ...FOLD,
  "remove-unused-brs",
  ...FOLD,
  "optimize-added-constants-propagate",
  "merge-blocks",
  "coalesce-locals",
  "reorder-locals",
  "remove-unused-names",
  "merge-blocks",
  "vacuum",
  "duplicate-function-elimination",
  "remove-unused-module-elements",
  "memory-packing",
];

async function compile(build: Build): Promise<Uint8Array> {
  let binary: Uint8Array | undefined;
  const { error } = await asc.main(["assembly/index.ts", "--target", build, "--outFile", "kernels.wasm"], {
    stderr: process.stderr,
    writeFile: (_name, contents) => {
      if (typeof contents !== "string") binary = contents;
    },
  });
  if (error || !binary) throw error ?? new Error("the compiler gave no binary");
  return binary;
}

/** Every thread instantiates the module over the same memory, so it must have no state and run nothing of its own. */
function check(module: binaryen.Module): void {
  assert(module.validate(), "the module is invalid, or uses a feature outside its build");
  const text = module.emitText();
  assert.deepEqual(text.match(/\(import "\w+" "\w+"/g), ['(import "env" "memory"'], "only the memory may be imported");
  assert(!text.includes("(start "), "there must be no start function");
  assert(!text.includes("global.set"), "kernels must not allocate or keep state");
  const dataStarts = [...text.matchAll(/\(data \S+ \(i32.const (\d+)\)/g)].map((match) => Number(match[1]));
  assert(Math.max(0, ...dataStarts) < 8192, "static data must stay well below the codecs, which begin at 16384");
  assert(!text.includes("call_indirect"), "decoders must be inlined");
}

/** Compiles, optimizes and checks a module that imports an unshared memory. */
export async function buildKernels(build: Build, keepNames: boolean): Promise<Uint8Array> {
  const module = binaryen.readBinary(await compile(build));
  const { SIMD128, RelaxedSIMD, SignExt, NontrappingFPToInt } = binaryen.Features;
  module.setFeatures(SIMD128 | SignExt | NontrappingFPToInt | (build === "relaxed" ? RelaxedSIMD : 0));
  binaryen.setLowMemoryUnused(true);
  // Lets loads whose results are unused go.
  binaryen.setTrapsNeverHappen(true);
  // Only accessors are inlined. Engines optimize a function between its calls, so hot loops must stay in small ones.
  binaryen.setAlwaysInlineMaxSize(8);
  binaryen.setOneCallerInlineMaxSize(0);
  binaryen.setDebugInfo(keepNames);
  module.runPasses(PASSES);
  check(module);
  const binary = module.emitBinary();
  module.dispose();
  return binary;
}

/** The offset of the byte that says whether the imported memory is shared. Nothing else differs for threads. */
export function sharedFlagOffset(binary: Uint8Array): number {
  const memoryImport = Buffer.from("\x03env\x06memory\x02");
  const offset = Buffer.from(binary).indexOf(memoryImport) + memoryImport.length;
  assert.equal(binary[offset], 1, "the memory import must be unshared and have a maximum");
  return offset;
}

/** A binary as a file of its own, with the empty custom section that `identifyKernels` looks for. */
export function standalone(binary: Uint8Array, buildId: string, build: Build, isShared: boolean): Uint8Array {
  const name = Buffer.from(`${buildId} ${build} ${isShared}`);
  const file = Buffer.concat([binary, Buffer.of(0, name.length + 1, name.length), name]);
  if (isShared) file[sharedFlagOffset(binary)] |= 2;
  return file;
}
