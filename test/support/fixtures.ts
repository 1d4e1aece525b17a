import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { tensorsOf } from "./safetensors.ts";

export function fixturePath(name) {
  return fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
}

export function readFixture(name) {
  return tensorsOf(readFileSync(fixturePath(name)));
}
