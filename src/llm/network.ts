// Loading a model's weights into an engine, as they are stored or in another format.

import { type Checkpoint, tensorError } from "../checkpoint/checkpoint.ts";
import { quantizeSlabs } from "../checkpoint/convert/quantize-slabs.ts";
import type { Recipe, Task } from "../checkpoint/convert/target.ts";
import { chooseTasks, type Keeping, keeperOf } from "../checkpoint/convert/tasks.ts";
import { Fault } from "../checkpoint/errors.ts";
import { type Codes, extentOf, isQuantized, type Logical, type Rows } from "../checkpoint/layouts/logical.ts";
import type { Dialect } from "../checkpoint/models/dialects.ts";
import { ROPE_DIVISORS } from "../checkpoint/models/gguf-names.ts";
import { divisorsOf, frequenciesOf, magnitudeOf } from "../checkpoint/models/rope.ts";
import { loadTensor, storedSlabs } from "../checkpoint/reading.ts";
import { Engine } from "../core/engine.ts";
import { treatmentOf } from "../core/matmul.ts";
import type { StoredMatrix } from "../core/storage.ts";
import { Tensor } from "../core/tensor.ts";
import type { Activations, AsyncOptions, Parts, ScaleRuleName } from "../index.ts";
import { align } from "../runtime/arena.ts";
import { nextTurn } from "../runtime/host.ts";
import type { Allocation, Runtime } from "../runtime/runtime.ts";
import { hasTensor, takeInventory } from "./inventory.ts";
import type { Linear } from "./operations.ts";
import { assemble, type LinearRequest, type Network } from "./weights.ts";
import { type Floats, floatsAt, rowsOf } from "./workspace.ts";

export interface Loading extends Keeping, AsyncOptions {
  /** Undefined to leave the weights as they are stored. */
  readonly recipe: Recipe | undefined;
  readonly insistsOnBlock: boolean;
  readonly scale: ScaleRuleName | undefined;
  readonly activations: Activations;
}

/** The memory of a network, by the checkpoint's names. */
export class WeightStore {
  readonly tensors = new Map<string, Tensor>();
  readonly vectors = new Map<string, Floats>();
  readonly #runtime: Runtime;
  readonly #allocations: Allocation[] = [];

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  get bytes(): number {
    const sizes = [
      ...this.#allocations.map(({ bytes }) => bytes),
      ...[...this.tensors.values()].map((each) => each.byteLength),
    ];
    return sizes.reduce((sum, size) => sum + size, 0);
  }

  addVector({ name, shape }: Logical, values: Float32Array): void {
    const { rows, columns } = extentOf(shape);
    const allocation = this.#runtime.allocate(align(values.byteLength), this);
    this.#allocations.push(allocation);
    this.#runtime.arenas[allocation.arena].floats.set(values, allocation.address / 4);
    this.vectors.set(name, floatsAt(allocation.arena, allocation.address, rows, columns));
  }

  free(): void {
    for (const tensor of this.tensors.values()) tensor.dispose();
    for (const allocation of this.#allocations.splice(0)) this.#runtime.free(allocation);
  }
}

/** An engine holds any mixture of formats. */
const ENGINE = { layout: "engine", mixesFormats: true, obstacle: () => undefined, wantsF32: () => false };

function tasksFor(matrices: readonly Logical[], loading: Loading): { tasks: Task[]; notes: string[] } {
  const { recipe } = loading;
  if (recipe) return chooseTasks(matrices, { ...loading, recipe }, ENGINE);
  return { tasks: matrices.map((source) => ({ source, recipe: source.codes as Codes, isCopied: true })), notes: [] };
}

async function loadMatrix(
  engine: Engine,
  checkpoint: Checkpoint,
  { source, isCopied, ...task }: Task,
  { scale, signal }: Loading,
  advance: (values: number) => void,
): Promise<Tensor> {
  const { format, block } = task.recipe as Recipe;
  const quantizer = { engine, signal, scale: isQuantized(format) ? scale : undefined };
  async function* slabs(): AsyncGenerator<[Rows, Parts]> {
    for await (const slab of isCopied ? storedSlabs(source) : quantizeSlabs(quantizer, source, { format, block })) {
      advance((slab[0].end - slab[0].begin) * extentOf(source.shape).columns);
      yield slab;
    }
  }
  return checkpoint
    .use(source, () => loadTensor(engine, { format, block, shape: source.shape }, slabs()))
    .catch((error) =>
      Promise.reject(error instanceof Fault ? tensorError(source, checkpoint.folder, error.message) : error),
    );
}

function matricesOf(tensor: Tensor): Tensor[] {
  return tensor.shape.length === 3 ? Array.from({ length: tensor.shape[0] }, (_, index) => tensor.at(index)) : [tensor];
}

/** A tensor that is kept in high precision keeps its activations so too. One in Q8_0 may as well have `"int8"`. */
function activationsFor(asked: Activations, { format }: Tensor, isKept: boolean): Activations {
  const isNarrow = asked === "int8" ? !isQuantized(format) : isQuantized(asked);
  return isKept && isNarrow ? "auto" : asked;
}

/** Fills the store, which the caller frees if this fails. */
export async function loadNetwork(
  engine: Engine,
  checkpoint: Checkpoint,
  dialect: Dialect,
  loading: Loading,
  store: WeightStore,
): Promise<[Network, notes: string[]]> {
  const { architecture, pairsNeighbours } = dialect;
  const { signal, onProgress } = loading;
  const { matrices, vectors } = takeInventory(checkpoint, dialect);
  const isKept = keeperOf(loading, matrices);
  const { tasks, notes } = tasksFor(matrices, loading);
  const total = matrices.reduce((sum, { shape }) => sum + shape.reduce((a, b) => a * b), 0);
  let done = 0;
  const advance = (values: number): void => {
    signal?.throwIfAborted();
    onProgress?.(done / total);
    done += values;
  };

  const activationsOf = (name: string): Activations =>
    activationsFor(loading.activations, store.tensors.get(name) as Tensor, isKept(name));
  for (const task of tasks) {
    const { name, shape } = task.source;
    const tensor = await loadMatrix(engine, checkpoint, task, loading, advance);
    store.tensors.set(name, tensor);
    // A first "auto" product measures the matrix's columns, which would otherwise delay some token.
    for (const matrix of isQuantized(tensor.format) && activationsOf(name) !== "int8" ? matricesOf(tensor) : [])
      await engine.matmulAsync(new Float32Array(shape.at(-1) as number), matrix, { signal });
    await nextTurn();
  }
  let divisors: ArrayLike<number> = divisorsOf(architecture.rope, architecture.headSize);
  for (const vector of vectors) {
    const values = await checkpoint.read(engine, vector.name);
    if (vector.name === ROPE_DIVISORS) divisors = values.map((value, pair) => value * divisors[pair]);
    else store.addVector(vector, values);
  }

  const own = (name: string): string => dialect.nameOf(name) as string;
  const table = (name: string): Tensor => store.tensors.get(own(name)) as Tensor;
  const vector = (name: string): Floats => store.vectors.get(own(name)) as Floats;
  const linear = ({ weight, bias, expert }: LinearRequest): Linear => {
    const matrix = expert === undefined ? table(weight) : table(weight).at(expert);
    return {
      weights: Tensor.matrixOf(weight, matrix, Engine.runtimeOf(engine)) as StoredMatrix,
      bias: bias === undefined ? undefined : rowsOf(vector(bias), expert ?? 0, 1),
      treatment: treatmentOf(activationsOf(own(weight))),
    };
  };
  const has = (name: string): boolean => hasTensor(checkpoint, dialect, name);
  const network: Network = {
    ...assemble(architecture, { has, table, vector, linear }),
    architecture,
    frequencies: frequenciesOf(architecture.rope, architecture.headSize).map((each, pair) => each / divisors[pair]),
    magnitude: magnitudeOf(architecture.rope),
    pairsNeighbours,
  };
  return [network, notes];
}
