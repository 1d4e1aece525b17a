// Files from the real writers, against the values that their own tools decode.

import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { openCheckpoint, swizzleScales, unswizzleScales } from "../../src/checkpoint/index.ts";
import { FORMATS } from "../../src/index.ts";
import { expectSame } from "../support/assertions.ts";
import { fixturePath, readFixture } from "../support/fixtures.ts";
import { digestsOf, engine, expectTensors, fixture, MANIFEST, readAll } from "./support.ts";

const FIXTURES = Object.entries(MANIFEST).filter(([, { entry }]) => entry);
const KINDS = {
  mxfp8: { format: "mxfp8-e4m3" },
  "fp8-tensor": { format: "fp8-e4m3", block: "tensor" },
  "fp8-channel": { format: "fp8-e4m3", block: "row" },
  "fp8-block": { format: "fp8-e4m3", block: [128, 128] },
};

test("every fixture is found", () => expect(FIXTURES).toHaveLength(34));

describe.each(FIXTURES)("%s", (name, { entry, rel_tol: tolerance, digests, quantized }) => {
  test("has the expected values, by its entry and by its folder", async () => {
    const tensors = await readAll(fixture(name, entry));
    if (digests) expect(digestsOf(tensors)).toEqual(digests);
    else expectTensors(tensors, await readFixture(`checkpoints/${name}/expected.safetensors.gz`), tolerance);
    expectTensors(await readAll(fixture(name)), tensors);
  });

  test("loads in the stored formats, and reads by rows", async () => {
    await using checkpoint = await openCheckpoint(fixture(name));
    for (const [tensorName, { shape, format }] of checkpoint.tensors) {
      const values = await checkpoint.read(engine, tensorName);
      const rows = values.length / (shape.at(-1) ?? 1);
      const range = [Math.floor(rows / 3), rows - Math.floor(rows / 20)];
      expectSame(
        await checkpoint.read(engine, tensorName, { rows: range }),
        values.subarray(...range.map((row) => row * (shape.at(-1) ?? 1))),
      );
      expect(await checkpoint.check(tensorName)).toBeUndefined();
      if (!(format in FORMATS) || shape.length === 0 || rows === 0) continue;
      using tensor = await checkpoint.load(engine, tensorName);
      const kind = quantized[tensorName];
      expect(tensor).toMatchObject({
        shape,
        ...(kind ? (KINDS[kind] ?? { format: kind }) : { format: expect.stringMatching(/^b?f\d\d$/) }),
      });
      expectSame(tensor.dequantize(), values);
    }
    expect(engine.info.bytesInUse).toBe(0);
  });
});

test("the stored codes reach the engine unchanged", async () => {
  const stored = await readFixture("checkpoints/modelopt-nvfp4/model.safetensors");
  const name = "model.layers.0.mlp.up_proj.weight";
  await using checkpoint = await openCheckpoint(fixture("modelopt-nvfp4"));
  using tensor = await checkpoint.load(engine, name);
  const [elements, scales, [tensorScale]] = ["", "_scale", "_scale_2"].map((suffix) => stored[name + suffix].data);
  expect(tensor.toParts()).toMatchObject({ elements, scales, tensorScale });
});

test("GGUF's metadata of every type", async () => {
  await using checkpoint = await openCheckpoint(fixture("gguf-container"));
  const plain = (value) => (typeof value === "bigint" ? String(value) : typeof value === "object" ? [...value] : value);
  expect(Object.fromEntries([...checkpoint.metadata].map(([key, value]) => [key, plain(value)]))).toEqual(
    MANIFEST["gguf-container"].metadata,
  );
});

test.each(["aligned", "padded"])("the 128x4 swizzle, %s", async (name) => {
  const tensors = await readFixture("checkpoints/swizzle-128x4/model.safetensors");
  const { shape, data } = tensors[`${name}.weight_scale`];
  const swizzled = tensors[`${name}.weight_scale_swizzled`].data;
  expectSame(swizzleScales(data, ...shape), swizzled);
  expectSame(unswizzleScales(swizzled, ...shape), data);
  expect(() => unswizzleScales(swizzled.subarray(1), ...shape)).toThrow(`swizzled.length must be ${swizzled.length}`);
});

test.each(Object.entries(MANIFEST["safetensors-validity"].verdicts))(
  "the reference reader's verdict on %s is to %s",
  async (name, verdict) => {
    const opening = openCheckpoint(fixture("safetensors-validity", name)).then((checkpoint) => checkpoint.close());
    if (verdict === "accept") await expect(opening).resolves.toBeUndefined();
    else await expect(opening).rejects.toThrow(`${name} is not a valid safetensors file`);
  },
);

const VERSION_1 = JSON.parse(readFileSync(fixturePath("narrowfloat-1/digests.json"), "utf8"));

test.each(Object.entries(VERSION_1))("version 1 of our own layout still opens: %s", async (name, digests) => {
  expect(digestsOf(await readAll(fixturePath(`narrowfloat-1/${name}.safetensors`)))).toEqual(digests);
});
