import { createHash } from "node:crypto";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect } from "vitest";
import { openCheckpoint } from "../../src/checkpoint/index.ts";
import { createEngine } from "../../src/index.ts";
import { fixturePath } from "../support/fixtures.ts";
import { safetensorsOf, tensorsOf } from "../support/safetensors.ts";

export const engine = await createEngine({ threads: 2 });
export const MANIFEST = JSON.parse(readFileSync(fixturePath("checkpoints/manifest.json"), "utf8"));
export const fixture = (...names) => fixturePath(["checkpoints", ...names].join("/"));

const root = mkdtempSync(join(tmpdir(), "narrowfloat-"));
afterAll(() => rmSync(root, { recursive: true }));
let made = 0;

/** A path that does not exist yet, alone in its folder. */
export function newPath(name = "out") {
  const folder = join(root, String(made++));
  mkdirSync(folder);
  return join(folder, name);
}

export function copyOf(name) {
  const folder = newPath(name);
  cpSync(fixture(name), folder, { recursive: true });
  return folder;
}

export function saved(tensors, config) {
  const folder = newPath();
  mkdirSync(folder);
  writeFileSync(join(folder, "model.safetensors"), safetensorsOf(tensors));
  if (config) writeFileSync(join(folder, "config.json"), JSON.stringify(config));
  return folder;
}

/** A copy of a fixture, after `change` has had its tensors and its config. */
export async function edited(name, change) {
  const tensors = await tensorsOf(readFileSync(fixture(name, "model.safetensors")));
  const config = JSON.parse(readFileSync(fixture(name, "config.json"), "utf8"));
  change(tensors, config);
  return saved(tensors, config);
}

/** Every tensor's shape, format and values. */
export async function readAll(source, options) {
  await using checkpoint = await openCheckpoint(source, options);
  const tensors = {};
  for (const [name, info] of checkpoint.tensors) tensors[name] = { ...info, data: await checkpoint.read(engine, name) };
  return tensors;
}

export function digestsOf(tensors) {
  const digest = (data) =>
    createHash("sha256")
      .update(data.map((value) => value + 0))
      .digest("hex")
      .slice(0, 16);
  return Object.fromEntries(
    Object.entries(tensors).map(([name, { shape, data }]) => [name, `${shape.join("x")} ${digest(data)}`]),
  );
}

/** The same names and shapes, and values within a relative tolerance. */
export function expectTensors(got, want, tolerance = 0) {
  const shapes = (tensors) => Object.fromEntries(Object.entries(tensors).map(([name, { shape }]) => [name, shape]));
  expect(shapes(got)).toEqual(shapes(want));
  for (const [name, { data }] of Object.entries(want)) {
    const ours = got[name].data;
    const index = data.findIndex(
      (value, i) => !(Object.is(value, ours[i]) || Math.abs(ours[i] - value) <= tolerance * Math.abs(value)),
    );
    if (index >= 0) expect.fail(`${name}[${index}] is ${ours[index]}, not ${data[index]}`);
  }
}
