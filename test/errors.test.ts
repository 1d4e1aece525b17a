import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { createEngine, ELEMENTS, valueTable } from "../src/index.ts";
import { hasRelaxedSimd } from "./support/engines.ts";

const engine = await createEngine({ threads: 2 });
const other = await createEngine({ threads: 1 });
const ones = (length) => new Float32Array(length).fill(1);
const quantize = (values, options) => engine.quantize(values, { shape: [2, 3], format: "mxfp4", ...options });
const w = quantize(ones(6));
const stack = quantize(ones(12), { shape: [2, 2, 3] });
const parts = w.toParts();
const disposed = quantize(ones(12), { shape: [2, 2, 3] });
const disposedView = disposed.at(0);
disposed.dispose();

const CASES = [
  [() => quantize([1, 2]), TypeError, "values must be a Float32Array, or a Uint16Array of BF16, got [1, 2]"],
  [() => quantize(new Float64Array(6)), TypeError, "got a Float64Array"],
  [() => engine.quantize(ones(6)), TypeError, "options must be an object"],
  [() => quantize(ones(5)), RangeError, "values.length must be 6 for shape [2, 3], got 5"],
  [() => quantize(ones(6), { shape: 6 }), TypeError, "shape must be [K], [N, K] or [E, N, K], got 6"],
  [() => quantize(ones(6), { shape: [1, 1, 2, 3] }), RangeError, "got [1, 1, 2, 3]"],
  [() => quantize(ones(6), { shape: [4, 1.5] }), RangeError, "shape[1] must be an integer from 1 to 16777216, got 1.5"],
  [() => quantize(ones(6), { shape: [2 ** 24, 2 ** 24] }), RangeError, "shape must be at most 4294967296 values"],
  [() => quantize(ones(6), { format: "fp4" }), RangeError, 'format must be one of "mxfp4", "nvfp4", "hif4"'],
  [
    () => quantize(ones(6), { format: "bf16", scale: "floor" }),
    RangeError,
    'scale must be left out for bf16, got "floor"',
  ],
  [() => quantize(ones(6), { format: "f16", block: 32 }), RangeError, "block must be left out for f16, got 32"],
  [
    () => quantize(ones(6), { format: "hif8", block: 128 }),
    TypeError,
    '"row", "tensor" or [rows, columns] for hif8, got 128',
  ],
  [() => quantize(ones(6), { format: "hif8", block: "column" }), RangeError, 'got "column"'],
  [() => quantize(ones(6), { format: "hif8", block: [1, 0] }), RangeError, "block[1] must be an integer from 1"],
  ...["q8_0", "fp8-e4m3", "fp8-e5m2", "hif8"].map((format) => [
    () => quantize(ones(6).fill(Infinity, 5), { format }),
    RangeError,
    `values[5] (row 1, column 2) must be finite for ${format}, got Infinity`,
  ]),
  [
    () => engine.fromParts({ format: "bf16", shape: [2 ** 16, 2 ** 15], elements: new Uint16Array(2 ** 31) }),
    RangeError,
    "4294967296 bytes for a tensor, which may take at most 375",
  ],
  [() => ELEMENTS.e4m3.decode(-1), RangeError, "code must be an integer from 0 to 255 for e4m3, got -1"],
  [() => valueTable("e4m4"), TypeError, 'or its name such as "e4m3", got "e4m4"'],
  [() => engine.encode(ones(1), ELEMENTS.e4m3), TypeError, "got a record: pass its name"],
  [() => engine.fromParts(w), TypeError, "parts must be the result of tensor.toParts(), got a Tensor"],
  [() => engine.encode([1], "e4m3"), TypeError, "values must be a Float32Array, got [1]"],
  [() => engine.encode(ones(1), "fp8"), RangeError, 'element must be one of "f16"'],
  [
    () => engine.encode(ones(1), "e4m3", { overflow: "clamp" }),
    RangeError,
    'overflow must be one of "saturate", "special"',
  ],
  [
    () => engine.encode(ones(1), "f16", { out: new Uint8Array(1) }),
    TypeError,
    "out must be a Uint16Array for 1 values as f16",
  ],
  [
    () => engine.encode(ones(99).fill(Number.NaN, 70), "e2m1"),
    RangeError,
    "values[70] must be a number for e2m1, which has no NaN",
  ],
  [() => engine.decode(new Uint8Array(2), "bf16"), TypeError, "codes for bf16 must be a Uint16Array, got a Uint8Array"],
  [() => engine.decode(Uint8Array.of(63, 64), "e3m2"), RangeError, "codes[1] must be below 64 for e3m2, got 64"],
  [() => engine.decode(Uint8Array.of(0x21), "e2m1"), RangeError, "codes[0] must be below 16 for e2m1, got 33"],
  [
    () => engine.fromParts({ ...parts, format: "mxfp6-e2m3", elements: new Uint8Array(6).fill(200, 4) }),
    RangeError,
    "parts.elements[4] must be below 64 for e2m3, got 200",
  ],
  [
    () => engine.fromParts({ ...parts, format: "bf16", elements: new Uint16Array(6) }),
    RangeError,
    "parts.scales must be left out for bf16",
  ],
  [
    () =>
      engine.fromParts({
        ...parts,
        format: "fp8-e4m3",
        block: [128, 128],
        elements: new Uint8Array(6),
        scales: ones(2),
      }),
    RangeError,
    "parts.scales.length must be 1 for fp8-e4m3 of shape [2, 3] and block [128, 128], got 2",
  ],
  [() => quantize(ones(6), { scale: "absmax" }), RangeError, 'scale for mxfp4 must be one of "floor"'],
  [() => quantize(ones(6), { block: 16 }), RangeError, "block must be 32 for mxfp4, got 16"],
  [
    () => quantize(ones(6).fill(Number.NaN, 4), { format: "nvfp4" }),
    RangeError,
    "values[4] (row 1, column 1) must be finite for nvfp4, got NaN",
  ],
  [
    () => quantize(new Uint16Array(12).fill(0xff80, 7), { format: "nvfp4", shape: [2, 2, 3] }),
    RangeError,
    "values[7] (row 2, column 1) must be finite for nvfp4, got -Infinity",
  ],
  [() => engine.matmul(ones(4), w), RangeError, "x.length must be a multiple of the row length of w, 3, got 4"],
  [() => engine.matmul(w, ones(3)), TypeError, "w must be a Tensor"],
  [() => engine.matmul(null, w), TypeError, "x must be a Float32Array"],
  [
    () => engine.matmul(quantize(ones(6), { shape: [3, 2] }), w),
    RangeError,
    "the row length of x must be that of w, 3, got 2",
  ],
  [() => engine.matmul(ones(3), stack), RangeError, "pass w.at(index)"],
  [() => engine.matmul(ones(3), w, { activation: "f32" }), TypeError, 'options has no "activation"'],
  [() => engine.matmul(ones(3), w, { activations: "e4m3" }), RangeError, "activations must be one of"],
  [() => engine.matmul(ones(3), w, { bias: ones(3) }), RangeError, "bias.length must be 2"],
  [() => engine.matmul(ones(3), w, { out: ones(3) }), RangeError, "out.length must be 2"],
  [() => engine.matmul(ones(3), w, { out: new Int32Array(2) }), TypeError, "got an Int32Array"],
  [() => other.matmul(ones(3), w), TypeError, "w belongs to another engine"],
  [() => engine.matmul(ones(3), disposedView), TypeError, "w has been disposed of"],
  [() => disposed.dequantize(), TypeError, "the tensor has been disposed of"],
  [() => engine.dot(w, ones(6)), RangeError, "a.shape must be [K] or [1, K], got [2, 3]"],
  [() => engine.dot(ones(2), ones(3)), RangeError, "the length of b must be that of a, 2, got 3"],
  [() => w.at(0), RangeError, "at() needs shape [E, N, K]"],
  [() => stack.at(2), RangeError, "index must be an integer from 0 to 1, got 2"],
  [() => w.dequantize({ rows: [1, 3] }), RangeError, "rows[1] must be an integer from 1 to 2, got 3"],
  [() => w.dequantize({ rows: 1 }), TypeError, "rows must be [begin, end], got 1"],
  [() => engine.fromParts({ ...parts, elements: new Uint8Array(3) }), RangeError, "parts.elements.length must be 4"],
  [
    () => engine.fromParts({ ...parts, scales: undefined }),
    TypeError,
    "parts.scales must be a Uint8Array for mxfp4 of shape [2, 3], got undefined",
  ],
  [() => engine.fromParts({ ...parts, tensorScale: 2 }), RangeError, "parts.tensorScale must be left out for mxfp4"],
  [
    () => engine.fromParts({ ...parts, format: "nvfp4", tensorScale: ones(2) }),
    RangeError,
    "parts.tensorScale.length must be 1",
  ],
  [
    () => engine.fromParts({ ...parts, format: "nvfp4", tensorScale: 1e39 }),
    RangeError,
    "within binary32's range, got 1e+39",
  ],
  [
    () => engine.fromParts({ ...parts, format: "nvfp4", tensorScale: 1e-50 }),
    RangeError,
    "within binary32's range, got 1e-50",
  ],
].map(([call, type, message]) => ({ call, type, message }));

test.each(CASES)("$message", ({ call, type, message }) => {
  expect(call).toThrow(type);
  expect(call).toThrow(message);
  expect([...engine.matmul(ones(3), w)]).toEqual([3, 3]);
});

test("a failed quantize frees its memory", () => {
  const before = engine.info.bytesInUse;
  expect(() => quantize(ones(6).fill(Infinity), { format: "nvfp4" })).toThrow(RangeError);
  expect(engine.info.bytesInUse).toBe(before);
});

const PLAIN_FILE = readFileSync(new URL("../dist/wasm/plain.wasm", import.meta.url));

test.each([
  [{ threads: 0 }, "threads must be an integer from 1 to 256, got 0"],
  [{ threads: "2" }, 'got "2"'],
  [{ simd: "avx" }, "simd must be one of"],
  [{ thread: 2 }, 'options has no "thread"'],
  [{ memoryBytes: 1024 }, "memoryBytes must be an integer from 16777216 to 4294967296, got 1024"],
  [{ memoryBytes: 2 ** 24, threads: 64 }, "for 64 threads, got 16777216"],
  [{ workerUrl: 1 }, "workerUrl must be a string or a URL, got 1"],
  [{ module: PLAIN_FILE.subarray(0, 4) }, "module must be a WebAssembly.Module, got a Buffer"],
  [{ module: new WebAssembly.Module(PLAIN_FILE.subarray(0, 8)) }, "one of this version's narrowfloat/wasm/ files"],
  [{ module: new WebAssembly.Module(PLAIN_FILE), simd: "relaxed" }, 'simd must be "auto" or that of module, "plain"'],
])("createEngine(%j)", async (options, message) => {
  await expect(createEngine(options)).rejects.toThrow(message);
});

test.skipIf(hasRelaxedSimd)("asking for relaxed SIMD where there is none", async () => {
  await expect(createEngine({ simd: "relaxed" })).rejects.toThrow("this runtime has no relaxed SIMD");
});
