// The `Codec` record of assembly/abi.ts, and its tables, for each element type.

import { ELEMENTS, type Element, INNER_ELEMENTS, valueTable } from "../formats/elements.ts";
import { type Codec, Coder, Signs, writeCodec } from "./generated.ts";
import { bf16Bytes, codesInOrder, DECODINGS, type Decoding } from "./look-ups.ts";

const ALL_ELEMENTS = [...Object.values(ELEMENTS), ...Object.values(INNER_ELEMENTS)];
const TO_LOOK_UPS = 128;
const TO_BYTE_TABLE = TO_LOOK_UPS + 128;
const TO_STORED = TO_BYTE_TABLE + 256;
const FROM_STORED = TO_STORED + 256;
const TO_VALUES = FROM_STORED + 256;
const TO_STORED_VALUES = TO_VALUES + 256 * 4;
const CODEC_BYTES = TO_STORED_VALUES + 256 * 4;
/** The codecs lie above the kernels' static data. */
const FIRST_CODEC = 16384;
export const CODECS_END: number = FIRST_CODEC + ALL_ELEMENTS.length * CODEC_BYTES;

const NO_DECODING: Decoding = { decoder: 0, lookUps: [], gain: 1, quickGain: 1 };
const decodings = new Map<Element, Decoding>();

export function decodingOf(element: Element): Decoding {
  const decoding = decodings.get(element) ?? DECODINGS[element.name]?.(element) ?? NO_DECODING;
  decodings.set(element, decoding);
  return decoding;
}

/** The largest magnitude of a type's elements as whole numbers, or 0 if the integer kernels cannot multiply them. */
export function largestInteger(element: Element): number {
  return decodingOf(element).integers?.largest ?? 0;
}

export function hasByteIntegers(element: Element): boolean {
  return largestInteger(element) > 0 && largestInteger(element) <= 128;
}

function rounding(element: Element): Pick<Codec, "coder" | "signs" | "mantissaBits" | "smallestNormal" | "beyond"> {
  const { name, kind, max, mantissaBits, minNormal, minPositive, nanCode, bits } = element;
  // An integer is a subnormal of a type whose normal range it never reaches.
  if (kind === "integer") {
    return {
      coder: Coder.minifloat,
      signs: Signs.twosComplement,
      mantissaBits: 7,
      smallestNormal: 128 * minPositive,
      beyond: max,
    };
  }
  const step = 2 ** (Math.floor(Math.log2(max)) - mantissaBits);
  return {
    coder: name === "bf16" || name === "f32" ? Coder[name] : Coder[kind],
    signs: nanCode === 2 ** (bits - 1) ? Signs.unsignedZero : Signs.bit,
    mantissaBits,
    smallestNormal: minNormal,
    beyond: nanCode === undefined ? max : max + step,
  };
}

/** The magnitudes that are not finite. BF16 and binary32 need no care for them. */
function specialCodes({
  kind,
  bits,
  minNormal,
  infinityCode,
  nanCode,
}: Element): Pick<Codec, "firstSpecial" | "specials"> {
  const firstSpecial = infinityCode ?? nanCode;
  if (firstSpecial === undefined || minNormal <= 2 ** -126) return { firstSpecial: 0, specials: 0 };
  return { firstSpecial, specials: kind === "hif8" ? 1 : 2 ** (bits - 1) - firstSpecial };
}

export function codecAddress(element: Element): number {
  return FIRST_CODEC + ALL_ELEMENTS.indexOf(element) * CODEC_BYTES;
}

export function storeCodec(
  views: { bytes: Uint8Array; words: Uint32Array; floats: Float32Array },
  element: Element,
): void {
  const { bytes, floats } = views;
  const { bits, kind, max, minPositive, mantissaBits } = element;
  const { decoder, lookUps, integers, gain, quickGain, stored } = decodingOf(element);
  const offset = hasByteIntegers(element) ? largestInteger(element) : 0;
  const at = codecAddress(element);
  bytes.set(lookUps.flat(), at + TO_LOOK_UPS);
  if (bits <= 8) floats.set(valueTable(element), (at + TO_VALUES) / 4);
  if (bits === 4) bytes.set(bf16Bytes(valueTable(element)).flat(), at + TO_BYTE_TABLE);
  if (kind === "hif8")
    bytes.set(
      [0, 128].flatMap((sign) => codesInOrder(element, 128).map((code) => sign + code)),
      at + TO_BYTE_TABLE,
    );
  stored?.forEach((own, code) => {
    bytes[at + TO_STORED + code] = own;
    bytes[at + FROM_STORED + own] = code;
    floats[(at + TO_STORED_VALUES) / 4 + own] = element.decode(code);
  });
  writeCodec(views, at / 4, {
    decoder,
    ...rounding(element),
    ...specialCodes(element),
    bits,
    largest: max,
    largestNegative: kind === "integer" ? max + minPositive : max,
    nanCode: element.nanCode ?? 0,
    unit: integers?.unit ?? minPositive,
    offset,
    shortOffset: integers?.isFactored ? 0 : offset,
    gain,
    quickGain,
    // BF16 has seven mantissa bits, the lowest worth 2^-133. A product has as many bits as its factors together.
    smallestExactScale: 2 ** -133 / minPositive,
    spareBits: Math.max(0, 6 - mantissaBits),
    values: at + TO_VALUES,
    storedValues: at + (stored ? TO_STORED_VALUES : TO_VALUES),
    byteTable: at + TO_BYTE_TABLE,
    lookUps: at + TO_LOOK_UPS,
    toStored: stored ? at + TO_STORED : 0,
    fromStored: stored ? at + FROM_STORED : 0,
  });
}
