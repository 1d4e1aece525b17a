import type { ElementName } from "../formats/elements.ts";
import { type AsyncOptions, engineDisposed } from "../runtime/background.ts";
import type { Simd } from "../runtime/binaries.ts";
import { DISPOSE } from "../runtime/host.ts";
import type { Runtime } from "../runtime/runtime.ts";
import { type Values, wrongType } from "./arguments.ts";
import { type CodesOf, type DecodeOptions, decode, type EncodeOptions, encode } from "./codes.ts";
import { dot } from "./dot.ts";
import { type MatmulOptions, matmul, matmulAsync } from "./matmul.ts";
import { importParts, type Parts } from "./parts.ts";
import { type QuantizeOptions, quantize, quantizeAsync } from "./quantize.ts";
import { Tensor } from "./tensor.ts";

export interface EngineInfo {
  /** The build in use. */
  readonly simd: Simd;
  /** The calling thread included. */
  readonly threads: number;
  /** The sum of `byteLength` over the live tensors. */
  readonly bytesInUse: number;
  /** Why something is off, and how to turn it on. */
  readonly notes: readonly string[];
}

/** Owns the memory that tensors live in and the threads that work on them. `createEngine` makes one. */
export class Engine {
  /** Always up to date. */
  readonly info: EngineInfo;
  readonly #runtime: Runtime;

  /** @internal */
  constructor(runtime: Runtime, notes: readonly string[]) {
    this.#runtime = runtime;
    const info: EngineInfo = {
      simd: runtime.kernels.simd,
      get threads() {
        return runtime.pool.threads;
      },
      get bytesInUse() {
        return runtime.bytesInUse;
      },
      get notes() {
        return [...notes, ...runtime.notes];
      },
    };
    // So that Node's console prints the numbers, and not "[Getter]".
    this.info = Object.defineProperty(info, Symbol.for("nodejs.util.inspect.custom"), { value: () => ({ ...info }) });
  }

  /** @internal */
  static runtimeOf(engine: Engine): Runtime {
    return engine.#alive();
  }

  /**
   * The nearest code of an element type for each value, one in each entry.
   * @example engine.encode(Float32Array.of(1, 500), "e4m3") // 0x38, 0x7e
   */
  encode<Name extends ElementName>(
    values: Float32Array,
    element: Name,
    options: EncodeOptions<CodesOf<Name>> = {},
  ): CodesOf<Name> {
    return encode(this.#alive(), values, element, options) as CodesOf<Name>;
  }

  /** The value of each code. */
  decode<Name extends ElementName>(codes: CodesOf<Name>, element: Name, options: DecodeOptions = {}): Float32Array {
    return decode(this.#alive(), codes, element, options);
  }

  /**
   * Stores row-major `values` in a narrow format. A `Uint16Array` holds BF16.
   * @example engine.quantize(weights, { shape: [4096, 4096], format: "mxfp4" })
   */
  quantize(values: Values, options: QuantizeOptions): Tensor {
    return new Tensor(...quantize(this.#alive(), values, options));
  }

  /** `quantize`, leaving the event loop free. `values` must stay unchanged until the promise settles. */
  async quantizeAsync(values: Values, options: QuantizeOptions & AsyncOptions): Promise<Tensor> {
    return new Tensor(...(await quantizeAsync(this.#alive(), values, options)));
  }

  /** Makes a tensor of codes from another tool, or from `tensor.toParts()`. They are copied and not changed. */
  fromParts(parts: Parts): Tensor {
    return new Tensor(...importParts(this.#alive(), parts));
  }

  /**
   * Y[M, N] = X[M, K] · W[N, K]ᵀ + bias, row-major. For an array, M is `x.length / K`.
   * @example engine.matmul(x, w, { activations: "int8" })
   */
  matmul<Out extends Values = Float32Array>(x: Values | Tensor, w: Tensor, options: MatmulOptions<Out> = {}): Out {
    return matmul(this.#alive(), x, w, options) as Out;
  }

  /**
   * `matmul`, leaving the event loop free. Arrays must stay unchanged until the promise settles. Tensors may be disposed of.
   * @example await engine.matmulAsync(x, w, { signal, onProgress: (share) => (bar.value = share) })
   */
  async matmulAsync<Out extends Values = Float32Array>(
    x: Values | Tensor,
    w: Tensor,
    options: MatmulOptions<Out> & AsyncOptions = {},
  ): Promise<Out> {
    return (await matmulAsync(this.#alive(), x, w, options)) as Out;
  }

  /** The dot product of two vectors, each exactly as stored, in binary32. */
  dot(a: Values | Tensor, b: Values | Tensor): number {
    return dot(this.#alive(), a, b);
  }

  /** Rejects pending calls, stops the workers and lets go of all tensors' memory. A script exits without it. */
  dispose(): void {
    this.#runtime.dispose();
  }

  [DISPOSE](): void {
    this.dispose();
  }

  #alive(): Runtime {
    if (this.#runtime.isDisposed) throw engineDisposed();
    return this.#runtime;
  }
}

/** @internal */
export function checkEngine(engine: unknown): asserts engine is Engine {
  if (!(engine instanceof Engine)) throw wrongType("engine", "an Engine, from createEngine", engine);
  Engine.runtimeOf(engine);
}
