import { BINARIES } from "./generated.ts";

export type Simd = keyof typeof BINARIES;

const compiled = new Map<string, Promise<WebAssembly.Module>>();

function decode(simd: Simd, shared: boolean): Uint8Array<ArrayBuffer> {
  const { base64, sharedFlag } = BINARIES[simd];
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = text.charCodeAt(i);
  if (shared) bytes[sharedFlag] |= 2;
  return bytes;
}

/** Engines share modules, and so the optimized code. Rejects with a `CompileError` if the host lacks the instructions. */
export function compileKernels(simd: Simd, shared: boolean): Promise<WebAssembly.Module> {
  const key = `${simd} ${shared}`;
  const module = compiled.get(key) ?? WebAssembly.compile(decode(simd, shared));
  compiled.set(key, module);
  return module;
}
