// The slow, obvious definition of every result. It shares no code with the library.

const f32 = Math.fround;
export const E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6];
const E4M3 = Array.from({ length: 127 }, (_, code) =>
  code < 8 ? code * 2 ** -9 : (1 + (code % 8) / 8) * 2 ** ((code >> 3) - 7),
);
export const GROUP = { mxfp4: 32, nvfp4: 16 };

const scratch = new DataView(new ArrayBuffer(4));

function bits(value) {
  scratch.setFloat32(0, value);
  return scratch.getUint32(0);
}

export function fromBf16(code) {
  scratch.setUint32(0, code << 16);
  return scratch.getFloat32(0);
}

export function toBf16(value) {
  if (Number.isNaN(value)) return 0x7fc0;
  const [high, low] = [bits(value) >>> 16, bits(value) & 0xffff];
  return low > 0x8000 || (low === 0x8000 && high % 2 === 1) ? high + 1 : high;
}

export const roundToBf16 = (value) => fromBf16(toBf16(value));

/** The index of the nearest value in an ascending table, ties to even. */
function nearest(table, value) {
  const above = table.findIndex((entry) => entry >= value);
  if (above <= 0) return above === 0 ? 0 : table.length - 1;
  const middle = (table[above - 1] + table[above]) / 2;
  return value > middle || (value === middle && above % 2 === 0) ? above : above - 1;
}

const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

function mxScale(amax, rule) {
  if (!Number.isFinite(amax)) return 255;
  const b = bits(amax);
  if (rule === "rceil") {
    const ideal = f32(amax * f32(1 / 6));
    let code = 0;
    while (2 ** (code - 127) < ideal) code++;
    return code;
  }
  const exponent = (b + { floor: 0, even: 1 << 21, ceil: 0x7fffff }[rule]) >>> 23;
  return rule === "even" && exponent === 255 ? 255 : Math.max(0, exponent - 2);
}

function quantizeBlock(format, block, rule, tensorScale) {
  const amax = largest(block);
  if (format === "mxfp4") {
    const scale = mxScale(amax, rule);
    return {
      scale,
      codes: block.map((x) => nearest(E2M1, Math.abs(f32(x * 2 ** (127 - scale)))) + 8 * (bits(x) >>> 31)),
    };
  }
  const scale = nearest(E4M3, Math.max(f32(amax / f32(6 * tensorScale)) || 1, 2 ** -9));
  const scaled = block.map((x) => f32(x / Math.max(f32(E4M3[scale] * tensorScale), 2 ** -149)));
  return { scale, codes: scaled.map((x) => nearest(E2M1, Math.abs(x)) + (x < 0 ? 8 : 0)) };
}

export function packCodes(codes, k) {
  const rowBytes = Math.ceil(k / 2);
  const elements = new Uint8Array((codes.length / k) * rowBytes);
  codes.forEach((code, i) => {
    elements[Math.floor(i / k) * rowBytes + ((i % k) >> 1)] |= code << (4 * ((i % k) & 1));
  });
  return elements;
}

export function unpackCodes({ elements, shape }) {
  const k = shape.at(-1);
  const rowBytes = Math.ceil(k / 2);
  return new Uint8Array((elements.length / rowBytes) * k).map(
    (_, i) => (elements[Math.floor(i / k) * rowBytes + ((i % k) >> 1)] >> (4 * ((i % k) & 1))) & 15,
  );
}

/** The parts of a matrix with rows of `k` values. */
export function quantize(values, k, format, rule = "floor") {
  const tensorScale = f32(largest(values) / 2688) || 1;
  const codes = [];
  const scales = [];
  for (let row = 0; row < values.length; row += k) {
    for (let start = row; start < row + k; start += GROUP[format]) {
      const block = quantizeBlock(
        format,
        [...values.subarray(start, Math.min(start + GROUP[format], row + k))],
        rule,
        tensorScale,
      );
      codes.push(...block.codes);
      scales.push(block.scale);
    }
  }
  const parts = {
    format,
    shape: [values.length / k, k],
    elements: packCodes(codes, k),
    scales: Uint8Array.from(scales),
  };
  return format === "nvfp4" ? { ...parts, tensorScale } : parts;
}

function scaleValue({ format, tensorScale = 1 }, code) {
  if (format === "mxfp4") return code === 255 ? Number.NaN : 2 ** (code - 127);
  return f32((code > 127 ? -1 : 1) * (E4M3[code & 127] ?? Number.NaN) * f32(tensorScale));
}

export function dequantize(parts) {
  const k = parts.shape.at(-1);
  const group = GROUP[parts.format];
  return Float32Array.from(unpackCodes(parts), (code, i) => {
    const scale = parts.scales[Math.floor(i / k) * Math.ceil(k / group) + Math.floor((i % k) / group)];
    return (code > 7 ? -1 : 1) * E2M1[code & 7] * scaleValue(parts, scale);
  });
}

/** The binary64 product, and for each row of x the size that the contract measures its error against. */
export function product(x, w, k) {
  const [m, n] = [x.length / k, w.length / k];
  const y = new Float64Array(m * n);
  const sizes = [];
  for (let row = 0; row < m; row++) {
    let terms = 0;
    let outputs = 0;
    for (let column = 0; column < n; column++) {
      let sum = 0;
      for (let i = 0; i < k; i++) {
        const term = x[row * k + i] * w[column * k + i];
        sum += term;
        terms += term * term;
      }
      y[row * n + column] = sum;
      outputs += sum * sum;
    }
    sizes.push(Math.sqrt(Math.max(terms, outputs)));
  }
  return { y, sizes, n };
}

/** The contract's error, for the worst row. */
export function worstError(got, { y, sizes, n }) {
  const errors = sizes.map((size, row) => {
    let squares = 0;
    for (let i = row * n; i < (row + 1) * n; i++) squares += (got[i] - y[i]) ** 2;
    return squares === 0 ? 0 : Math.sqrt(squares) / size;
  });
  return errors.reduce((worst, error) => Math.max(worst, error), 0);
}

function roundToInt8(row) {
  return row.map((x, i) => {
    const step = largest(row.subarray(i - (i % 32), i - (i % 32) + 32)) / 127;
    return step === 0 ? 0 : Math.round(x / step) * step;
  });
}

/** `x` and `w` as an activation mode sees them. */
export function operands(mode, x, w, k) {
  if (mode === "bf16") return [x.map(roundToBf16), w.map(roundToBf16)];
  if (mode === "auto" || mode === "f32") return [x, w];
  const rounded = new Float32Array(x.length);
  for (let start = 0; start < x.length; start += k) {
    const row = x.subarray(start, start + k);
    rounded.set(mode === "int8" ? roundToInt8(row) : dequantize(quantize(row, k, mode)), start);
  }
  return [rounded, w];
}
