import { Builder } from "flatbuffers";

// Numbers from TensorFlow Lite's schema.
const FLOAT32 = 0;
const INT4 = 17;
const FULLY_CONNECTED = 9;
const FULLY_CONNECTED_OPTIONS = 8;

type Field = ["Int8" | "Int32" | "Offset", number];

/** A model of one FULLY_CONNECTED operator: f32 `x[m, k]` times int4 weights with a scale per row. */
export function fullyConnectedModel(nibbles: Uint8Array, scales: Float32Array, m: number, k: number): Uint8Array {
  const n = scales.length;
  const builder = new Builder(nibbles.length + 16 * n + 4096);

  /** `fields` maps each field's slot in the schema to its value. */
  const table = (fields: Record<number, Field>): number => {
    builder.startObject(8);
    for (const [slot, [type, value]] of Object.entries(fields)) builder[`addField${type}`](Number(slot), value, 0);
    return builder.endObject();
  };
  const vector = <T>(items: ArrayLike<T>, size: number, add: (item: T) => void): Field => {
    builder.startVector(size, items.length, size);
    for (let i = items.length - 1; i >= 0; i--) add(items[i]);
    return ["Offset", builder.endVector()];
  };
  const integers = (...items: number[]): Field => vector(items, 4, (item) => builder.addInt32(item));
  const tables = (...items: number[]): Field => vector(items, 4, (item) => builder.addOffset(item));
  const tensor = (name: string, shape: number[], type: number, more: Record<number, Field> = {}): number =>
    table({ 0: integers(...shape), 1: ["Int8", type], 3: ["Offset", builder.createString(name)], ...more });

  builder.prep(16, nibbles.length);
  const weights = table({ 0: ["Offset", builder.createByteVector(nibbles)] });
  const quantization = table({
    2: vector(scales, 4, (scale) => builder.addFloat32(scale)),
    3: vector(new BigInt64Array(n), 8, (zeroPoint) => builder.addInt64(zeroPoint)),
  });
  const asymmetricInputs = table({ 3: ["Int8", 1] });
  const subgraph = table({
    0: tables(
      tensor("x", [m, k], FLOAT32),
      tensor("w", [n, k], INT4, { 2: ["Int32", 1], 4: ["Offset", quantization] }),
      tensor("y", [m, n], FLOAT32),
    ),
    1: integers(0),
    2: integers(2),
    3: tables(
      table({
        1: integers(0, 1, -1),
        2: integers(2),
        3: ["Int8", FULLY_CONNECTED_OPTIONS],
        4: ["Offset", asymmetricInputs],
      }),
    ),
  });
  const operator = table({ 0: ["Int8", FULLY_CONNECTED], 2: ["Int32", 12], 3: ["Int32", FULLY_CONNECTED] });
  builder.finish(
    table({ 0: ["Int32", 3], 1: tables(operator), 2: tables(subgraph), 4: tables(table({}), weights) }),
    "TFL3",
  );
  return builder.asUint8Array();
}
