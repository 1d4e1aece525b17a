import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { tensorsOf } from "./safetensors.ts";

export function fixturePath(name) {
  return fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
}

export function readFixture(name) {
  const bytes = readFileSync(fixturePath(name));
  return tensorsOf(name.endsWith(".gz") ? gunzipSync(bytes) : bytes);
}
