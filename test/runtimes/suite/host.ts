// The package and the files around it, as the host that runs the suite reaches them.

export const builtIn = (name) => globalThis.process?.getBuiltinModule?.(name);
const files = builtIn("node:fs");

/** By name where there are names, and otherwise straight from its folder, with no bundler. */
export function packageUrl(subpath, file) {
  return files
    ? import.meta.resolve(`narrowfloat${subpath}`)
    : urlOf(`node_modules/narrowfloat/dist${file ?? subpath}`);
}

export const urlOf = (path) => new URL(path, import.meta.url).href;

export async function readBytes(url) {
  return new Uint8Array(files ? files.readFileSync(new URL(url)) : await (await fetch(url)).arrayBuffer());
}

export const { createEngine, ELEMENTS, FORMATS } = await import(packageUrl("", "/index.js"));
export const hasThreads = Boolean(files || crossOriginIsolated);
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Runs `test` with a property replaced. */
export async function withPatch(object, name, replacement, test) {
  const original = object[name];
  object[name] = replacement;
  try {
    return await test();
  } finally {
    object[name] = original;
  }
}
