import onnxProto from "onnx-proto";
import * as ort from "onnxruntime-web";
import { type Matrix, type Packed, type Peer, type Product, rotation } from "../../dist/bench/contender.js";
import { quantizeInt4 } from "./int4.ts";

const { onnx } = onnxProto;
const { FLOAT, UINT8 } = onnx.TensorProto.DataType;
const BLOCK = 32;

/** A graph of one node from `x` to `y`. Weights are initializers, so that the runtime packs them ahead of time. */
function oneNodeModel({ n, k }: Matrix, node: object, initializer: object[]): Uint8Array {
  const rowsOf = (name: string, width: number): object => ({
    name,
    type: { tensorType: { elemType: FLOAT, shape: { dim: [{ dimParam: "M" }, { dimValue: width }] } } },
  });
  return onnx.ModelProto.encode({
    irVersion: 8,
    opsetImport: [{ version: 17 }, { domain: "com.microsoft", version: 1 }],
    graph: { name: "product", node: [node], initializer, input: [rowsOf("x", k)], output: [rowsOf("y", n)] },
  }).finish();
}

async function load(model: Uint8Array, m: number, k: number, copies: number): Promise<Product> {
  const sessions: ort.InferenceSession[] = [];
  while (sessions.length < copies)
    sessions.push(await ort.InferenceSession.create(model, { executionProviders: ["wasm"] }));
  const next = rotation(sessions);
  return {
    copiesPerRun: 1,
    run: async (x) => (await next().run({ x: new ort.Tensor("float32", x, [m, k]) })).y.data as Float32Array,
    dispose: async () => {
      for (const session of sessions) await session.release();
    },
  };
}

function matMul(matrix: Matrix): Packed {
  const { values, n, k } = matrix;
  const transposed = new Float32Array(values.length);
  for (let row = 0; row < n; row++) {
    for (let column = 0; column < k; column++) transposed[column * n + row] = values[row * k + column];
  }
  const model = oneNodeModel(matrix, { opType: "MatMul", input: ["x", "w"], output: ["y"] }, [
    { name: "w", dataType: FLOAT, dims: [k, n], rawData: new Uint8Array(transposed.buffer) },
  ]);
  return {
    bytes: values.byteLength,
    weight: (row, column) => values[row * k + column],
    operands: "f32",
    isPeer: true,
    tolerance: 1e-5,
    load: (m, copies) => load(model, m, k, copies),
  };
}

function matMulNBits(matrix: Matrix): Packed {
  const { n, k } = matrix;
  const { nibbles, scales, weight } = quantizeInt4(matrix, BLOCK, 8);
  const attribute = Object.entries({ K: k, N: n, bits: 4, block_size: BLOCK, accuracy_level: 4 }).map(([name, i]) => ({
    name,
    i,
    type: onnx.AttributeProto.AttributeType.INT,
  }));
  const node = { opType: "MatMulNBits", domain: "com.microsoft", input: ["x", "w", "s"], output: ["y"], attribute };
  const model = oneNodeModel(matrix, node, [
    { name: "w", dataType: UINT8, dims: [n, k / BLOCK, BLOCK / 2], rawData: nibbles },
    { name: "s", dataType: FLOAT, dims: [scales.length], rawData: new Uint8Array(scales.buffer) },
  ]);
  return {
    bytes: nibbles.byteLength + scales.byteLength,
    weight,
    operands: "f32",
    isPeer: true,
    tolerance: 1e-5,
    load: (m, copies) => load(model, m, k, copies),
  };
}

/** The thread count is fixed by the first session, so each count needs its own process. A browser needs `folder`. */
export function onnxruntime(threads: number, folder?: URL): { f32: Peer; nBits: Peer } {
  ort.env.wasm.numThreads = threads;
  if (folder) ort.env.wasm.wasmPaths = folder.href;
  return { f32: matMul, nBits: matMulNBits };
}
