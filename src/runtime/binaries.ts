import { BINARIES, BUILD_ID } from "./generated.ts";

export type Simd = keyof typeof BINARIES;

/** A compiled binary. */
export interface Kernels {
  readonly module: WebAssembly.Module;
  readonly simd: Simd;
  /** Whether it imports a shared memory, which threads need. */
  readonly isShared: boolean;
}

const compiled = new Map<string, Promise<WebAssembly.Module>>();

function decode(simd: Simd, shared: boolean): Uint8Array<ArrayBuffer> {
  const { base64, sharedFlag } = BINARIES[simd];
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = text.charCodeAt(i);
  if (shared) bytes[sharedFlag] |= 2;
  return bytes;
}

/** Engines share modules, and so the optimized code. Rejects if the host lacks the instructions or forbids compiling. */
export async function compileKernels(simd: Simd, isShared: boolean): Promise<Kernels> {
  const key = `${simd} ${isShared}`;
  const module = compiled.get(key) ?? WebAssembly.compile(decode(simd, isShared));
  compiled.set(key, module);
  return { module: await module, simd, isShared };
}

/** The build names each .wasm file in an empty custom section. Undefined if the module is not from this build's files. */
export function identifyKernels(module: WebAssembly.Module): Kernels | undefined {
  return (Object.keys(BINARIES) as Simd[])
    .flatMap((simd) => [false, true].map((isShared) => ({ module, simd, isShared })))
    .find(({ simd, isShared }) => WebAssembly.Module.customSections(module, `${BUILD_ID} ${simd} ${isShared}`).length);
}
