// The slow, obvious definition of each format.

import { bits, encode, roundToBf16, TYPES } from "./elements.ts";

const f32 = Math.fround;
const roundToEven = (value) => (Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));
const signedByte = (code) => (code << 24) >> 24;
export const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

function powerAtLeast(value) {
  let exponent = -127;
  while (2 ** exponent < value) exponent++;
  return exponent;
}

// A format has a `width` if it fixes its blocks. `choose` gives a block's scale as it is stored, `encode` the code of a
// value under that scale, and `decode` the reverse. `searched` lists all scales, for a format that has `search`.

function mx(type, toCode = (value) => encode(value, type) ?? 0, fromCode = (code) => type.values[code]) {
  const emax = Math.floor(Math.log2(type.max));
  return {
    width: 32,
    isNibbles: type === TYPES.e2m1,
    choose({ amax, rule = "floor" }) {
      if (!Number.isFinite(amax)) return 255;
      if (rule === "rceil") return powerAtLeast(f32(amax * f32(1 / type.max))) + 127;
      const exponent = (bits(amax) + { floor: 0, even: 1 << (22 - type.mantissaBits), ceil: 0x7fffff }[rule]) >>> 23;
      return rule === "even" && exponent === 255 ? 255 : Math.max(0, exponent - emax);
    },
    encode: (x, scale) => toCode(f32(x * 2 ** (127 - scale))),
    decode: (code, scale) => (scale === 255 ? Number.NaN : fromCode(code) * 2 ** (scale - 127)),
    searched: Array.from({ length: 255 }, (_, code) => code),
  };
}

const nvfp4 = {
  width: 16,
  isNibbles: true,
  choose: ({ amax, tensorScale }) => encode(Math.max(f32(amax / f32(6 * tensorScale)) || 1, 2 ** -9), TYPES.e4m3),
  encode: (x, scale, { tensorScale }) =>
    encode(f32(x / Math.max(f32(TYPES.e4m3.values[scale] * tensorScale), 2 ** -149)) + 0, TYPES.e2m1) ?? 0,
  decode: (code, scale, { tensorScale = 1 }) =>
    TYPES.e2m1.values[code] * f32(TYPES.e4m3.values[scale] * f32(tensorScale)),
  searched: Array.from({ length: 126 }, (_, code) => code + 1),
};

export const e6m2 = (code) => (code === 255 ? Number.NaN : 2 ** ((code >> 2) - 48) * (1 + (code & 3) / 4));
const doubling = (cell, column) => 2 ** (((cell >> (8 + (column >> 3))) & 1) + ((cell >>> (16 + (column >> 2))) & 1));

const hif4 = {
  width: 64,
  isNibbles: true,
  Scales: Uint32Array,
  choose({ amax, values }) {
    if (!Number.isFinite(amax)) return 255;
    const ideal = roundToBf16(f32(amax * 0.142578125));
    let cell = 0;
    for (; cell < 254; cell++) {
      const tie = (e6m2(cell) + e6m2(cell + 1)) / 2;
      if (ideal < tie || (ideal === tie && cell % 2 === 0)) break;
    }
    const reciprocal = roundToBf16(f32(1 / e6m2(cell)));
    const size = (start, count) => f32(largest(values.slice(start, start + count)) * reciprocal);
    for (let quad = 0; quad < 16; quad++) {
      const octet = Number(size(8 * (quad >> 1), 8) >= 4);
      cell |= (octet << (8 + (quad >> 1))) | (Number(size(4 * quad, 4) / 2 ** octet >= 2) << (16 + quad));
    }
    return cell >>> 0;
  },
  encode(x, cell, { column }) {
    const size = f32(Math.abs(x) * roundToBf16(f32(1 / e6m2(cell & 255))));
    return Math.min(7, Math.round((4 * size) / doubling(cell, column))) | (x < 0 ? 8 : 0);
  },
  decode: (code, cell, { column }) => TYPES.e1m2.values[code] * doubling(cell, column) * e6m2(cell & 255),
};

const q8Scale = (amax) => (f32(amax / 127) < 65520 ? f32(amax / 127) : 65504);

const q8 = {
  width: 32,
  Scales: Uint16Array,
  choose: ({ amax }) => (Number.isFinite(amax) ? encode(q8Scale(amax), TYPES.f16) : TYPES.f16.nan),
  encode(x, _scale, { amax }) {
    const reciprocal = f32(1 / q8Scale(amax));
    return (
      (Math.sign(x) * Math.min(127, Math.round(f32(Math.abs(x) * (Number.isFinite(reciprocal) ? reciprocal : 0))))) &
      255
    );
  },
  decode: (code, scale) => signedByte(code) * TYPES.f16.values[scale],
};

function scaled(type, choose) {
  return {
    Scales: Float32Array,
    choose: (block) => (Number.isFinite(block.amax) ? choose(block) : Number.NaN),
    encode: (x, scale) => encode(f32(x / scale), type),
    decode: (code, scale) => type.values[code] * scale,
  };
}

const fp8 = (type) =>
  scaled(type, ({ amax, rule = "absmax" }) => {
    if (rule === "absmax") return amax === 0 ? 2 ** -23 : Math.max(f32(amax / type.max), 2 ** -149);
    const scale = f32(Math.max(amax, f32(1e-4)) / type.max);
    return rule === "ue8m0" ? 2 ** powerAtLeast(scale) : scale;
  });

const hif8 = {
  ...scaled(TYPES.hif8, ({ amax, values, rule = "search" }) => {
    if (rule === "none" || amax === 0) return 1;
    const top = Math.floor(Math.log2(amax));
    const scales = Array.from({ length: 13 }, (_, index) => Math.max(2 ** (top - 3 - index), 2 ** -149));
    // Measured from the first scale's errors, so that a large value's does not hide the small ones'.
    const excess = (scale) => (sum, x) =>
      sum + (squaredError("hif8", [x], scale) - squaredError("hif8", [x], scales[0]));
    const errors = scales.map((scale) => values.reduce(excess(scale), 0));
    return scales[errors.indexOf(Math.min(...errors))];
  }),
  searched: Array.from({ length: 277 }, (_, index) => 2 ** (index - 149)),
};

const half = (type) => ({
  Codes: Uint16Array,
  encode: (x) => encode(x, type, false),
  decode: (code) => type.values[code],
});

export const DEFINITIONS = {
  mxfp4: mx(TYPES.e2m1),
  nvfp4,
  hif4,
  "mxfp6-e2m3": mx(TYPES.e2m3),
  "mxfp6-e3m2": mx(TYPES.e3m2),
  "mxfp8-e4m3": mx(TYPES.e4m3),
  "mxfp8-e5m2": mx(TYPES.e5m2),
  mxint8: mx(
    { max: 127 / 64 },
    (value) => Math.max(-128, Math.min(127, roundToEven(64 * value))) & 255,
    (code) => signedByte(code) / 64,
  ),
  q8_0: q8,
  "fp8-e4m3": fp8(TYPES.e4m3),
  "fp8-e5m2": fp8(TYPES.e5m2),
  hif8,
  bf16: half(TYPES.bf16),
  f16: half(TYPES.f16),
  f32: { Codes: Float32Array, encode: (x) => x, decode: (code) => code },
};

/** Of one block, under a given scale. */
export function squaredError(format, values, scale, context = {}) {
  const { encode, decode } = DEFINITIONS[format];
  return values.reduce((sum, x) => sum + (f32(decode(encode(x, scale, context), scale, context)) - x) ** 2, 0);
}

/** Elements as parts hold them, from one code for each value. */
export function packCodes(format, codes, k) {
  const { isNibbles, Codes = Uint8Array } = DEFINITIONS[format];
  if (!isNibbles) return Codes.from(codes);
  const rowBytes = Math.ceil(k / 2);
  const elements = new Uint8Array((codes.length / k) * rowBytes);
  codes.forEach((code, i) => {
    elements[Math.floor(i / k) * rowBytes + ((i % k) >> 1)] |= code << (4 * ((i % k) & 1));
  });
  return elements;
}

export function unpackCodes({ format, elements, shape }) {
  if (!DEFINITIONS[format].isNibbles) return elements;
  const k = shape.at(-1);
  const rowBytes = Math.ceil(k / 2);
  return new Uint8Array((elements.length / rowBytes) * k).map(
    (_, i) => (elements[Math.floor(i / k) * rowBytes + ((i % k) >> 1)] >> (4 * ((i % k) & 1))) & 15,
  );
}

/** The places of the values in each block of an `n` by `k` matrix, in the order of the scales. */
export function* blocksOf(format, block, n, k) {
  const [height, width] = Array.isArray(block) ? block : [block === "tensor" ? n : 1, DEFINITIONS[format].width ?? k];
  for (let top = 0; top < n; top += height) {
    for (let left = 0; left < k; left += width) {
      const places = [];
      for (let row = top; row < Math.min(n, top + height); row++) {
        for (let column = left; column < Math.min(k, left + width); column++) places.push(row * k + column);
      }
      yield places;
    }
  }
}

/** The parts of a matrix with rows of `k` values. */
export function quantize(matrix, k, format, { scale: rule, block } = {}) {
  const { choose, encode, width, Scales = Uint8Array } = DEFINITIONS[format];
  const shape = [matrix.length / k, k];
  const tensorScale = f32(largest(matrix) / 2688) || 1;
  const codes = new Float32Array(matrix.length);
  const scales = [];
  for (const places of blocksOf(format, block, ...shape)) {
    const values = places.map((place) => matrix[place]);
    const context = { values, amax: largest(values), rule, tensorScale, column: 0 };
    const scale = choose?.(context);
    for (const place of places) {
      codes[place] = encode(matrix[place], scale, context);
      context.column++;
    }
    scales.push(scale);
  }
  const parts = { format, shape, elements: packCodes(format, codes, k) };
  if (choose) parts.scales = format === "hif4" ? new Uint8Array(Scales.from(scales).buffer) : Scales.from(scales);
  if (choose && !width) parts.block = block ?? "row";
  if (format === "nvfp4") parts.tensorScale = tensorScale;
  return parts;
}

export function dequantize(parts) {
  const { format, shape, block, tensorScale } = parts;
  const { decode } = DEFINITIONS[format];
  const codes = unpackCodes(parts);
  const scales = format === "hif4" ? new Uint32Array(parts.scales.slice().buffer) : parts.scales;
  const values = new Float32Array(codes.length);
  let index = 0;
  for (const places of blocksOf(format, block, shape.at(-2) ?? 1, shape.at(-1))) {
    const context = { tensorScale, column: 0 };
    for (const place of places) {
      values[place] = decode(codes[place], scales?.[index], context);
      context.column++;
    }
    index++;
  }
  return values;
}
