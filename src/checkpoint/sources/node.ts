import { CheckpointError } from "../errors.ts";

export function hasDisk(): boolean {
  return globalThis.process?.getBuiltinModule !== undefined;
}

/** A module of Node's, fetched so that bundlers never see it. `purpose` is for the error in a browser. */
export function nodeModule<Name extends keyof NodeModules>(name: Name, purpose: string): NodeModules[Name] {
  const module = globalThis.process?.getBuiltinModule?.(`node:${name}`);
  if (!module) throw new CheckpointError(`${purpose} needs Node, Deno or Bun`);
  return module as NodeModules[Name];
}

interface NodeModules {
  "fs/promises": typeof import("node:fs/promises");
  path: typeof import("node:path");
  url: typeof import("node:url");
  crypto: typeof import("node:crypto");
}
