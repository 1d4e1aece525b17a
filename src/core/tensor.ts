import type { Block, FormatName } from "../formats/formats.ts";
import { DISPOSE } from "../runtime/host.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { checkInteger, checkOptions, checkRows, describe, outputArray, type Values } from "./arguments.ts";
import { exportParts, type Parts } from "./parts.ts";
import { dequantizeRows } from "./quantize.ts";
import { dimensionsOf } from "./shape.ts";
import { type Storage, StoredMatrix } from "./storage.ts";

export interface DequantizeOptions<Out extends Values = Values> {
  /** `[begin, end]`, end excluded. The rows of a stack are counted through all its matrices. */
  readonly rows?: readonly [number, number];
  /** Where to write. A `Uint16Array` gets BF16. */
  readonly out?: Out;
}

/** Quantized values in an engine's memory. `engine.quantize` and `engine.fromParts` make them. */
export class Tensor {
  readonly format: FormatName;
  readonly shape: readonly number[];
  /** For FP8 and HiF8, the values that share a scale. */
  readonly block: Block | undefined;
  /** The memory it really holds, padding included. A view gives its share. */
  readonly byteLength: number;
  readonly #storage: Storage;
  /** For a view, its matrix. */
  readonly #viewed: number | undefined;
  #isDisposed = false;

  /** @internal */
  constructor(storage: Storage, shape: readonly number[], viewed?: number) {
    this.format = storage.layout.format.name;
    this.shape = shape;
    this.block = storage.layout.block;
    this.byteLength = dimensionsOf(shape).count * storage.layout.bytes;
    this.#storage = storage;
    this.#viewed = viewed;
    Object.freeze(this);
  }

  /** @internal The matrix behind argument `name` of a call to `runtime`'s engine, or undefined if it is no tensor. */
  static matrixOf(name: string, tensor: unknown, runtime: Runtime): StoredMatrix | undefined {
    if (typeof tensor !== "object" || tensor === null || !(#storage in tensor)) return undefined;
    if (tensor.#storage.runtime !== runtime) {
      throw new TypeError(`${name} belongs to another engine: move it with engine.fromParts(${name}.toParts())`);
    }
    tensor.#checkAlive(name);
    if (tensor.shape.length === 3) {
      throw new RangeError(`${name} must not be a stack, got shape ${describe(tensor.shape)}: pass ${name}.at(index)`);
    }
    return tensor.#matrix(0);
  }

  /** Matrix `index` of an `[E, N, K]` stack, as a view of the same memory. */
  at(index: number): Tensor {
    this.#checkAlive("the tensor");
    if (this.shape.length !== 3) throw new RangeError(`at() needs shape [E, N, K], got ${describe(this.shape)}`);
    checkInteger("index", index, 0, this.shape[0] - 1);
    return new Tensor(this.#storage, Object.freeze(this.shape.slice(1)), index);
  }

  /** The values, row-major. */
  dequantize<Out extends Values = Float32Array>(options: DequantizeOptions<Out> = {}): Out {
    checkOptions("options", options, ["rows", "out"]);
    const { count, rows, columns } = dimensionsOf(this.shape);
    const [begin, end] = checkRows(options.rows, count * rows);
    this.#checkAlive("the tensor");
    const out = outputArray(options.out, (end - begin) * columns, () => `for ${end - begin} rows of ${columns}`);
    for (let row = begin; row < end; ) {
      const index = Math.floor(row / rows);
      const stop = Math.min(end, (index + 1) * rows);
      dequantizeRows(this.#matrix(index), row - index * rows, stop - index * rows, out, row - begin);
      row = stop;
    }
    return out as Out;
  }

  /** A copy of the stored codes, for other tools or for `engine.fromParts`. */
  toParts(): Parts {
    this.#checkAlive("the tensor");
    const matrices = Array.from({ length: dimensionsOf(this.shape).count }, (_, index) => this.#matrix(index));
    return exportParts(matrices, this.shape);
  }

  /** Frees the memory now, and not at some time after garbage collection. Disposing of a view leaves its stack alone. */
  dispose(): void {
    this.#isDisposed = true;
    if (this.#viewed === undefined) this.#storage.free();
  }

  [DISPOSE](): void {
    this.dispose();
  }

  #matrix(index: number): StoredMatrix {
    return new StoredMatrix(this.#storage, this.#viewed ?? index);
  }

  #checkAlive(name: string): void {
    if (this.#storage.runtime.isDisposed) throw new TypeError(`the engine of ${name} has been disposed of`);
    if (this.#isDisposed || this.#storage.isFreed) throw new TypeError(`${name} has been disposed of`);
  }
}
