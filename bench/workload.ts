export const SHAPES = [
  [14336, 4096],
  [2880, 2880],
] as const;
export const ROW_COUNTS = [1, 8, 128];
export const PEERS = { liteRt: "LiteRT.js int4", f32: "onnxruntime-web f32", nBits: "onnxruntime-web MatMulNBits" };
