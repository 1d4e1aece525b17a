// Each element type, described once.

export type ElementName =
  "f16" | "bf16" | "e4m3" | "e5m2" | "e4m3fnuz" | "e5m2fnuz" | "e2m3" | "e3m2" | "e2m1" | "e8m0" | "hif8";

type InnerElementName = "f32" | "e1m2" | "mxint8" | "int8";

/** What other tools call a type or a format. */
export interface OtherNames {
  readonly pytorch?: string;
  readonly mlDtypes?: string;
  readonly gguf?: string;
}

/** A number type. Its range and precision are worked out from `decode`. */
export interface Element<Name extends string = ElementName | InnerElementName> {
  /** An `ElementName`, or a type that is found only inside a format. */
  readonly name: Name;
  readonly kind: "minifloat" | "integer" | "hif8" | "e8m0";
  readonly bits: number;
  /** The most bits after a leading one. */
  readonly mantissaBits: number;
  /** The largest finite value. */
  readonly max: number;
  /** The smallest value with a leading one; for an integer type, the smallest of all. */
  readonly minNormal: number;
  /** The smallest value above zero. */
  readonly minPositive: number;
  /** The code of NaN, if there is one. Where several mean NaN, this is the one that `encode` gives. */
  readonly nanCode: number | undefined;
  /** The code of positive infinity, if there is one. */
  readonly infinityCode: number | undefined;
  readonly otherNames: OtherNames;
  /** The value of a code. */
  decode(code: number): number;
}

/** Which codes are not numbers: the top exponent's, the two highest, that of -0, or none. */
type Specials = "ieee" | "fn" | "fnuz" | "none";

function minifloat(
  name: Element["name"],
  [exponentBits, mantissaBits, bias]: readonly [number, number, number],
  specials: Specials,
  otherNames: OtherNames = {},
): Element {
  const bits = 1 + exponentBits + mantissaBits;
  const signBit = 2 ** (bits - 1);
  const binade = 2 ** mantissaBits;
  const finiteCodes = signBit - { ieee: binade, fn: 1, fnuz: 0, none: 0 }[specials];
  const infinityCode = specials === "ieee" ? finiteCodes : undefined;
  const nanCode = { ieee: finiteCodes + binade / 2, fn: finiteCodes, fnuz: signBit, none: undefined }[specials];
  const decode = (code: number): number => {
    const sign = code >= signBit ? -1 : 1;
    const magnitude = code % signBit;
    if (magnitude === infinityCode) return sign * Infinity;
    if (magnitude >= finiteCodes || code === nanCode) return Number.NaN;
    const exponent = Math.floor(magnitude / binade);
    const fraction = (magnitude % binade) / binade;
    return sign * (exponent === 0 ? fraction * 2 : 1 + fraction) * 2 ** (exponent - bias);
  };
  const range = { max: decode(finiteCodes - 1), minNormal: decode(binade), minPositive: decode(1) };
  return { name, kind: "minifloat", bits, mantissaBits, ...range, nanCode, infinityCode, otherNames, decode };
}

/** A two's complement byte times `unit`. */
function integer(name: Element["name"], unit: number): Element {
  const decode = (code: number): number => ((code << 24) >> 24) * unit;
  const range = { max: decode(127), minNormal: unit, minPositive: unit };
  const specials = { nanCode: undefined, infinityCode: undefined };
  return { name, kind: "integer", bits: 8, mantissaBits: 6, ...range, ...specials, otherNames: {}, decode };
}

/** After the sign, a prefix says how many bits the exponent's magnitude has. It has a sign, and a hidden leading one. */
function decodeHif8(code: number): number {
  const sign = code > 127 ? -1 : 1;
  const rest = code & 127;
  if (rest === 0) return code === 0 ? 0 : Number.NaN;
  if (rest === 0x6f) return sign * Infinity;
  if (rest < 8) return sign * 2 ** (rest - 23);
  const exponentBits = [0, 1, 2, 2, 3, 3, 4, 4][rest >> 4];
  const mantissaBits = Math.min(3, 5 - exponentBits);
  const leadingOne = (1 << exponentBits) >> 1;
  const field = (rest >> mantissaBits) % (1 << exponentBits);
  const exponent = field >= leadingOne ? -field : leadingOne + field;
  return sign * (1 + ((rest / 2 ** mantissaBits) % 1)) * 2 ** exponent;
}

const decodeE8m0 = (code: number): number => (code === 255 ? Number.NaN : 2 ** (code - 127));
const both = (name: string): OtherNames => ({ pytorch: name, mlDtypes: name });

type Published<Name extends string> = { readonly [Key in Name]: Element<Key> };

/** Freezes records, and has their `decode` refuse what is no code. */
function publish<Name extends string>(records: Record<Name, Element>): Published<Name> {
  const entries = Object.values<Element>(records).map((element) => {
    const decode = (code: number): number => {
      if (Number.isInteger(code) && code >= 0 && code < 2 ** element.bits) return element.decode(code);
      throw new RangeError(
        `code must be an integer from 0 to ${2 ** element.bits - 1} for ${element.name}, got ${String(code)}`,
      );
    };
    return [element.name, Object.freeze({ ...element, otherNames: Object.freeze(element.otherNames), decode })];
  });
  return Object.freeze(Object.fromEntries(entries));
}

/** The types that `encode` and `decode` take. */
export const ELEMENTS: Published<ElementName> = publish({
  f16: minifloat("f16", [5, 10, 15], "ieee", { pytorch: "float16" }),
  bf16: minifloat("bf16", [8, 7, 127], "ieee", both("bfloat16")),
  e4m3: minifloat("e4m3", [4, 3, 7], "fn", both("float8_e4m3fn")),
  e5m2: minifloat("e5m2", [5, 2, 15], "ieee", both("float8_e5m2")),
  e4m3fnuz: minifloat("e4m3fnuz", [4, 3, 8], "fnuz", both("float8_e4m3fnuz")),
  e5m2fnuz: minifloat("e5m2fnuz", [5, 2, 16], "fnuz", both("float8_e5m2fnuz")),
  e2m3: minifloat("e2m3", [2, 3, 1], "none", { mlDtypes: "float6_e2m3fn" }),
  e3m2: minifloat("e3m2", [3, 2, 3], "none", { mlDtypes: "float6_e3m2fn" }),
  e2m1: minifloat("e2m1", [2, 1, 1], "none", { pytorch: "float4_e2m1fn_x2", mlDtypes: "float4_e2m1fn" }),
  e8m0: {
    name: "e8m0",
    kind: "e8m0",
    bits: 8,
    mantissaBits: 0,
    max: decodeE8m0(254),
    minNormal: decodeE8m0(0),
    minPositive: decodeE8m0(0),
    nanCode: 255,
    infinityCode: undefined,
    otherNames: both("float8_e8m0fnu"),
    decode: decodeE8m0,
  },
  hif8: {
    name: "hif8",
    kind: "hif8",
    bits: 8,
    mantissaBits: 3,
    max: decodeHif8(0x6e),
    minNormal: decodeHif8(0x7e),
    minPositive: decodeHif8(1),
    nanCode: 0x80,
    infinityCode: 0x6f,
    otherNames: {},
    decode: decodeHif8,
  },
});

export const ELEMENT_NAMES: readonly ElementName[] = Object.keys(ELEMENTS) as ElementName[];

/** The types that are found only inside a format. */
export const INNER_ELEMENTS: Published<InnerElementName> = publish({
  f32: minifloat("f32", [8, 23, 127], "ieee", { pytorch: "float32" }),
  e1m2: minifloat("e1m2", [1, 2, 1], "none"),
  mxint8: integer("mxint8", 1 / 64),
  int8: integer("int8", 1),
});

/**
 * The value of every code, for a type of up to 16 bits.
 * @example valueTable("e2m1") // 0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, ...
 */
export function valueTable(type: Element | ElementName): Float32Array {
  const element = typeof type === "string" ? ELEMENTS[type] : type;
  if (!(element?.bits <= 16)) {
    const given = typeof type === "string" ? JSON.stringify(type) : String(type?.name ?? type);
    throw new TypeError(`element must be one of ELEMENTS, or its name such as "e4m3", got ${given}`);
  }
  return new Float32Array(2 ** element.bits).map((_, code) => element.decode(code));
}
