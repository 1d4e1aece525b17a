// The slow, obvious definition of each element type. Nothing in this folder shares code with the library.

const scratch = new DataView(new ArrayBuffer(4));

export function bits(value) {
  scratch.setFloat32(0, value);
  return scratch.getUint32(0);
}

export function fromBits(pattern) {
  scratch.setUint32(0, pattern);
  return scratch.getFloat32(0);
}

const range = (count) => Array.from({ length: count }, (_, index) => index);

/** `ladder` is the finite magnitudes in order, as [value, code], and then the step at which rounding overflows. */
function minifloat(exponentBits, mantissaBits, bias, { reserved = 0, nan, infinity, unsignedZero = false } = {}) {
  const signBit = 2 ** (exponentBits + mantissaBits);
  const ladder = range(signBit - reserved + 1).map((code) => {
    const [exponent, mantissa] = [code >> mantissaBits, (code % 2 ** mantissaBits) / 2 ** mantissaBits];
    return [exponent === 0 ? mantissa * 2 ** (1 - bias) : (1 + mantissa) * 2 ** (exponent - bias), code];
  });
  return { signBit, ladder, nan, infinity, unsignedZero, mantissaBits };
}

function hif8() {
  const ladder = [[0, 0], ...range(7).map((m) => [2 ** (m - 22), m + 1]), ...range(8).map((m) => [1 + m / 8, 8 + m])];
  // The prefix's first code, the lowest size of exponent under it, and the mantissa's bits.
  for (const [prefix, lowest, width] of [
    [0x10, 1, 3],
    [0x20, 2, 3],
    [0x40, 4, 2],
    [0x60, 8, 1],
  ]) {
    let code = prefix;
    for (const sign of [1, -1]) {
      for (let size = lowest; size < 2 * lowest; size++) {
        for (const m of range(2 ** width)) ladder.push([(1 + m / 2 ** width) * 2 ** (sign * size), code++]);
      }
    }
  }
  ladder.sort(([a], [b]) => a - b);
  return { signBit: 128, ladder, nan: 0x80, infinity: 0x6f, unsignedZero: true, tiesAway: true };
}

export const TYPES = {
  f16: minifloat(5, 10, 15, { reserved: 1024, nan: 0x7e00, infinity: 0x7c00 }),
  bf16: minifloat(8, 7, 127, { reserved: 128, nan: 0x7fc0, infinity: 0x7f80 }),
  e4m3: minifloat(4, 3, 7, { reserved: 1, nan: 0x7f }),
  e5m2: minifloat(5, 2, 15, { reserved: 4, nan: 0x7e, infinity: 0x7c }),
  e4m3fnuz: minifloat(4, 3, 8, { nan: 0x80, unsignedZero: true }),
  e5m2fnuz: minifloat(5, 2, 16, { nan: 0x80, unsignedZero: true }),
  e2m3: minifloat(2, 3, 1),
  e3m2: minifloat(3, 2, 3),
  e2m1: minifloat(2, 1, 1),
  e1m2: minifloat(1, 2, 1),
  hif8: hif8(),
};

for (const type of Object.values(TYPES)) {
  type.max = type.ladder.at(-2)[0];
  type.magnitudes = Float64Array.from(type.ladder, ([value]) => value);
  type.values = new Float32Array(2 * type.signBit).fill(Number.NaN);
  const finite = type.ladder.slice(0, -1);
  for (const [value, code] of type.infinity ? [...finite, [Infinity, type.infinity]] : finite) {
    type.values[code] = value;
    if (value !== 0 || !type.unsignedZero) type.values[code + type.signBit] = -value;
  }
}

export function encode(value, type, saturates = true) {
  if (Number.isNaN(value)) return type.nan;
  const { magnitudes } = type;
  const size = Math.abs(value);
  let [below, above] = [0, magnitudes.length - 1];
  while (above - below > 1) {
    const middle = (below + above) >> 1;
    if (magnitudes[middle] <= size) below = middle;
    else above = middle;
  }
  const tie = (magnitudes[below] + magnitudes[above]) / 2;
  let rung = size > tie || (size === tie && (type.tiesAway || above % 2 === 0)) ? above : below;
  if (rung === magnitudes.length - 1 && (saturates || type.nan === undefined)) rung--;
  const isSigned = (value < 0 || Object.is(value, -0)) && !(rung === 0 && type.unsignedZero);
  return type.ladder[rung][1] | (isSigned ? type.signBit : 0);
}

export const toBf16 = (value) => encode(value, TYPES.bf16, false);
export const fromBf16 = (code) => TYPES.bf16.values[code];
export const roundToBf16 = (value) => fromBf16(toBf16(value));
