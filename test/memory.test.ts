import { expect, test } from "vitest";
import { gaussian, seededUniform } from "../src/core/random.ts";
import { createEngine } from "../src/index.ts";
import { FreeList } from "../src/runtime/free-list.ts";
import { expectSame } from "./support/assertions.ts";

const memoryBytes = 16 * 2 ** 20;

function tensorOf(engine, n, k, seed) {
  const elements = new Uint8Array((n * k) / 2).map((_, i) => (i % 251) + seed);
  return engine.fromParts({ format: "mxfp4", shape: [n, k], elements, scales: new Uint8Array((n * k) / 32).fill(120) });
}

test.each([1, 3])("tensors spread over several memories, with %i threads", async (threads) => {
  using engine = await createEngine({ threads, memoryBytes });
  using roomy = await createEngine({ threads: 1 });
  const [n, k] = [2048, 4096];
  const x = gaussian(4 * k, 1);
  const [stored, roomyStored] = [engine, roomy].map((each) => each.quantize(x, { shape: [4, k], format: "nvfp4" }));
  const tensors = [];
  for (let seed = 0; seed < 8; seed++) {
    tensors.push([tensorOf(engine, n, k, seed), tensorOf(roomy, n, k, seed)]);
    for (const [w, roomyW] of [tensors[0], tensors[seed]]) {
      expectSame(engine.matmul(x, w), roomy.matmul(x, roomyW));
      expectSame(engine.matmul(stored, w), roomy.matmul(roomyStored, roomyW));
    }
  }
  expect(engine.info.bytesInUse).toBeGreaterThan(2 * memoryBytes);
});

test("running out of memory is an error, and the engine works afterwards", async () => {
  using engine = await createEngine({ threads: 2, memoryBytes });
  expect(() => tensorOf(engine, 8192, 4096, 0)).toThrow(/out of memory.*a tensor/);
  using wide = tensorOf(engine, 1, 2 ** 22, 0);
  expect(() => engine.matmul(new Float32Array(2 ** 22), wide)).toThrow(/out of memory.*working memory/);
  expect(engine.info.bytesInUse).toBe(wide.byteLength);
  const w = engine.quantize(Float32Array.of(1, 2), { shape: [2], format: "mxfp4" });
  expect([...engine.matmul(Float32Array.of(3, 4), w)]).toEqual([11]);
});

test("bytesInUse follows the live tensors", async () => {
  const engine = await createEngine({ threads: 1 });
  const { info } = engine;
  const stack = engine.quantize(new Float32Array(600), { shape: [2, 3, 100], format: "nvfp4" });
  const w = tensorOf(engine, 8, 64, 0);
  stack.at(1).dispose();
  expect(info.bytesInUse).toBe(stack.byteLength + w.byteLength);
  stack.dispose();
  stack.dispose();
  expect(info.bytesInUse).toBe(w.byteLength);
  engine.dispose();
  w.dispose();
  expect(info.bytesInUse).toBe(0);
  expect(() => engine.dot(w, w)).toThrow("the engine has been disposed of");
});

test("what a freed tensor left behind does not reach the next", async () => {
  using engine = await createEngine({ threads: 1 });
  const nans = new Uint8Array(2 ** 16).fill(255);
  engine.fromParts({ format: "mxfp4", shape: [2 ** 17], elements: nans, scales: nans.subarray(0, 2 ** 12) }).dispose();
  const vector = engine.quantize(new Float32Array(33).fill(1), { shape: [33], format: "mxfp4" });
  expect(engine.dot(vector, vector)).toBe(33);
});

test("the free list never hands out a byte twice, and joins all that comes back", () => {
  const size = 4096;
  const list = new FreeList(0, size);
  const owned = new Uint8Array(size);
  const taken = [];
  const uniform = seededUniform(1);
  for (let turn = 0; turn < 3000; turn++) {
    const bytes = Math.ceil(uniform() * 200);
    const address = uniform() < 0.55 ? list.take(bytes, size) : undefined;
    if (address !== undefined) {
      expect(owned.subarray(address, address + bytes)).toEqual(new Uint8Array(bytes));
      owned.fill(1, address, address + bytes);
      taken.push([address, bytes]);
    } else if (taken.length > 0) {
      const [[start, length]] = taken.splice(Math.floor(uniform() * taken.length), 1);
      owned.fill(0, start, start + length);
      list.give(start, length);
    }
  }
  for (const [address, bytes] of taken) list.give(address, bytes);
  expect(list.take(size, size)).toBe(0);
});
