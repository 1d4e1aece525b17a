// Checking a checkpoint against its config, before any weights are read.

import { type Checkpoint, tensorError } from "../checkpoint/checkpoint.ts";
import { CheckpointError, quote } from "../checkpoint/errors.ts";
import type { Logical } from "../checkpoint/layouts/logical.ts";
import { type Architecture, isDerived } from "../checkpoint/models/architecture.ts";
import type { Dialect } from "../checkpoint/models/dialects.ts";
import { ROPE_DIVISORS } from "../checkpoint/models/gguf-names.ts";
import { MAX_HEAD_SIZE } from "../runtime/generated.ts";
import { assemble } from "./weights.ts";

export interface Inventory {
  /** These stay in a format, and the others become binary32. Both are in the order in which they are used. */
  readonly matrices: readonly Logical[];
  readonly vectors: readonly Logical[];
}

/** The kernels take whole vectors of four, and RoPE takes them from both halves of a head. */
function checkSizes({ hidden, width, headSize, experts }: Architecture, file: string): void {
  const sizes: [name: string, size: number, multiple: number][] = [
    ["hidden size", hidden, 4],
    ["MLP width", experts?.width ?? width, 4],
    ["head size", headSize, 8],
  ];
  for (const [name, size, multiple] of sizes) {
    if (size % multiple !== 0)
      throw new CheckpointError(`${file}: the ${name} is ${size}. What is supported is a multiple of ${multiple}`);
  }
  if (headSize > MAX_HEAD_SIZE)
    throw new CheckpointError(`${file}: the head size is ${headSize}. What is supported is at most ${MAX_HEAD_SIZE}`);
}

export function hasTensor({ logical }: Checkpoint, { nameOf }: Dialect, name: string): boolean {
  return logical.has(nameOf(name) ?? "");
}

export function takeInventory(checkpoint: Checkpoint, dialect: Dialect): Inventory {
  const { logical, folder, contents } = checkpoint;
  const { architecture, nameOf } = dialect;
  const file = contents.files.length === 1 ? contents.files[0].name : folder.name;
  if (contents.shortfall) throw new CheckpointError(contents.shortfall);
  checkSizes(architecture, file);
  const [matrices, vectors] = [new Set<Logical>(), new Set<Logical>()];

  function claim(into: Set<Logical>, name: string, shape: readonly number[]): void {
    const tensor = logical.get(name);
    if (!tensor) throw new CheckpointError(`${file} has no tensor ${quote(name)}, which its settings call for`);
    if (tensor.fault) throw tensorError(tensor, folder, tensor.fault);
    if (String(tensor.shape) !== String(shape))
      throw tensorError(
        tensor,
        folder,
        `has the shape ${quote(tensor.shape)}, and the settings call for ${quote(shape)}`,
      );
    if (!tensor.codes) throw tensorError(tensor, folder, `is ${tensor.format}, which is not supported in a model`);
    into.add(tensor);
  }

  const own = (name: string): string => nameOf(name) ?? name;
  assemble<void, void, void>(architecture, {
    has: (name) => hasTensor(checkpoint, dialect, name),
    table: (name, shape) => claim(matrices, own(name), shape),
    vector: (name, length) => claim(vectors, own(name), [length]),
    linear({ weight, bias, shape }) {
      claim(matrices, own(weight), shape);
      if (bias) claim(vectors, own(bias), shape.slice(0, -1));
    },
  });
  if (contents.gguf && logical.has(ROPE_DIVISORS)) claim(vectors, ROPE_DIVISORS, [architecture.headSize / 2]);
  const unused = [...logical.values()].find(
    (each) => !matrices.has(each) && !vectors.has(each) && !isDerived(each.name),
  );
  if (unused) throw tensorError(unused, folder, `has no place in a ${architecture.type} model with these settings`);
  return { matrices: [...matrices], vectors: [...vectors] };
}
