// Checks on what callers pass. Each error names the argument, what was expected and what came.

import type { AsyncOptions } from "../runtime/background.ts";

/** Values going in or out: binary32, or BF16 bits. */
export type Values = Float32Array | Uint16Array;

/** The name of a typed array's class. Unlike `instanceof`, it works for arrays from another realm. */
export function arrayType(value: unknown): string | undefined {
  return ArrayBuffer.isView(value) ? (value as Uint8Array)[Symbol.toStringTag] : undefined;
}

export function describe(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 60));
  if (typeof value === "bigint") return `${value}n`;
  if (Array.isArray(value)) {
    const isFlat = value.length <= 6 && value.every((item) => typeof item !== "object");
    return isFlat ? `[${value.map(describe).join(", ")}]` : `an Array of length ${value.length}`;
  }
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  const name = value.constructor?.name ?? "Object";
  return `${/^[AEIO]/.test(name) ? "an" : "a"} ${name}`;
}

export function wrongType(name: string, expected: string, value: unknown): TypeError {
  return new TypeError(`${name} must be ${expected}, got ${describe(value)}`);
}

export function outOfRange(name: string, expected: string, value: unknown): RangeError {
  return new RangeError(`${name} must be ${expected}, got ${describe(value)}`);
}

export function isValues(value: unknown): value is Values {
  const type = arrayType(value);
  return type === "Float32Array" || type === "Uint16Array";
}

export function checkValues(name: string, value: unknown): asserts value is Values {
  if (!isValues(value)) throw wrongType(name, "a Float32Array, or a Uint16Array of BF16", value);
}

/** `reason` is called only on failure. */
export function checkLength(name: string, array: ArrayLike<number>, length: number, reason: () => string): void {
  if (array.length !== length) throw outOfRange(`${name}.length`, `${length} ${reason()}`, array.length);
}

export function checkChoice<Choice extends string>(
  name: string,
  value: unknown,
  choices: readonly Choice[],
): asserts value is Choice {
  if (choices.includes(value as Choice)) return;
  const expected = `one of ${choices.map(describe).join(", ")}`;
  throw typeof value === "string" ? outOfRange(name, expected, value) : wrongType(name, expected, value);
}

export function checkInteger(name: string, value: unknown, least: number, most: number): asserts value is number {
  if (Number.isInteger(value) && (value as number) >= least && (value as number) <= most) return;
  const expected = `an integer from ${least} to ${most}`;
  throw typeof value === "number" ? outOfRange(name, expected, value) : wrongType(name, expected, value);
}

export function checkNumber(name: string, value: unknown, most: number): void {
  if (typeof value === "number" && value >= 0 && value <= most) return;
  throw (typeof value === "number" ? outOfRange : wrongType)(name, `a number from 0 to ${most}`, value);
}

export function checkBoolean(name: string, value: unknown): void {
  if (typeof value !== "boolean") throw wrongType(name, "true or false", value);
}

/** The option `rows`, or else all `count` of them. */
export function checkRows(range: unknown, count: number): [begin: number, end: number] {
  if (range === undefined) return [0, count];
  if (!Array.isArray(range) || range.length !== 2) throw wrongType("rows", "[begin, end]", range);
  const [begin, end] = range;
  checkInteger("rows[0]", begin, 0, count);
  checkInteger("rows[1]", end, begin, count);
  return [begin, end];
}

/** A misspelt option would otherwise be ignored, and give a result that looks right. */
export function checkOptions(name: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options) || ArrayBuffer.isView(options)) {
    throw wrongType(name, `an object such as { ${known.join(", ")} }`, options);
  }
  for (const key in options) {
    if (!known.includes(key)) throw new TypeError(`${name} has no ${describe(key)}: it takes ${known.join(", ")}`);
  }
}

export const ASYNC_OPTIONS: readonly string[] = ["signal", "onProgress"];

/** Returns a copy of just these two. */
export function checkAsyncOptions({ signal, onProgress }: AsyncOptions): AsyncOptions {
  if (signal !== undefined && typeof signal?.throwIfAborted !== "function")
    throw wrongType("signal", "an AbortSignal", signal);
  if (onProgress !== undefined && typeof onProgress !== "function")
    throw wrongType("onProgress", "a function", onProgress);
  return { signal, onProgress };
}

const ARRAYS = { Uint8Array, Uint16Array, Float32Array };
export type ArrayType = keyof typeof ARRAYS;
export type ArrayOf<Type extends ArrayType> = {
  Uint8Array: Uint8Array;
  Uint16Array: Uint16Array;
  Float32Array: Float32Array;
}[Type];

/** With a `length`, `reason` says why it is that. */
export function checkArray<Type extends ArrayType>(
  name: string,
  array: unknown,
  type: Type,
  length?: number,
  reason: () => string = () => "",
): ArrayOf<Type> {
  if (arrayType(array) !== type) throw wrongType(name, `a ${type} ${reason()}`.trim(), array);
  if (length !== undefined) checkLength(name, array as ArrayOf<Type>, length, reason);
  return array as ArrayOf<Type>;
}

export function newArray<Type extends ArrayType>(type: Type, length: number, reason: () => string): ArrayOf<Type> {
  try {
    return new ARRAYS[type](length) as ArrayOf<Type>;
  } catch (cause) {
    throw new RangeError(`out of memory: could not make a result of ${length} values ${reason()}`, { cause });
  }
}

/** The array to write `length` values to: `out`, or a new one. */
export function outputArray(out: unknown, length: number, reason: () => string): Values {
  if (out === undefined) return newArray("Float32Array", length, reason);
  checkValues("out", out);
  checkLength("out", out, length, reason);
  return out;
}

/** Two `SharedArrayBuffer` objects can be the same memory, and there is no way to tell. They count as such. */
export function overlaps(a: ArrayBufferView, b: ArrayBufferView): boolean {
  const isShared = ({ buffer }: ArrayBufferView): boolean => buffer[Symbol.toStringTag] === "SharedArrayBuffer";
  if (a.buffer !== b.buffer && !(isShared(a) && isShared(b))) return false;
  return a.byteOffset < b.byteOffset + b.byteLength && b.byteOffset < a.byteOffset + a.byteLength;
}
