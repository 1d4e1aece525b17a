/** An IEEE-like number type: a sign bit, then exponent and mantissa fields. */
export interface Element {
  readonly exponentBits: number;
  readonly mantissaBits: number;
  readonly bias: number;
  /** Whether the highest exponent means infinity and NaN. */
  readonly hasInfinity: boolean;
}

export const E2M1: Element = { exponentBits: 2, mantissaBits: 1, bias: 1, hasInfinity: false };
export const F16: Element = { exponentBits: 5, mantissaBits: 10, bias: 15, hasInfinity: true };
export const BF16: Element = { exponentBits: 8, mantissaBits: 7, bias: 127, hasInfinity: true };

export function bitsOf(element: Element): number {
  return 1 + element.exponentBits + element.mantissaBits;
}

/** The value of every code. */
export function valueTable(element: Element): Float32Array {
  const { exponentBits, mantissaBits, bias, hasInfinity } = element;
  const topExponent = 2 ** exponentBits - 1;
  return new Float32Array(2 ** bitsOf(element)).map((_, code) => {
    const sign = code >> (exponentBits + mantissaBits) ? -1 : 1;
    const exponent = (code >> mantissaBits) & topExponent;
    const fraction = (code / 2 ** mantissaBits) % 1;
    if (hasInfinity && exponent === topExponent) return fraction === 0 ? sign * Infinity : Number.NaN;
    return sign * (exponent === 0 ? fraction * 2 : 1 + fraction) * 2 ** (exponent - bias);
  });
}
