import { FORMATS } from "../formats/formats.ts";
import { Frame } from "../runtime/frame.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Steps } from "../runtime/steps.ts";
import { isValues, outOfRange, type Values, wrongType } from "./arguments.ts";
import { MatrixLayout } from "./layout.ts";
import { careFor } from "./method.ts";
import { dimensionsOf } from "./shape.ts";
import { StoredMatrix } from "./storage.ts";
import { Tensor } from "./tensor.ts";
import { valueRows, walk } from "./walk.ts";

type Vector = Values | StoredMatrix;

function checkVector(runtime: Runtime, name: string, vector: unknown): Vector {
  if (isValues(vector)) return vector;
  const matrix = Tensor.matrixOf(name, vector, runtime);
  if (!matrix) throw wrongType(name, "a Tensor, a Float32Array, or a Uint16Array of BF16", vector);
  if (matrix.layout.rows > 1) throw outOfRange(`${name}.shape`, "[K] or [1, K]", (vector as Tensor).shape);
  return matrix;
}

function lengthOf(vector: Vector): number {
  return vector instanceof StoredMatrix ? vector.layout.columns : vector.length;
}

/** If either vector is stored, `a` is. */
function* sumProducts(runtime: Runtime, frame: Frame, a: Vector, b: Vector): Steps<number> {
  const length = lengthOf(a);
  const dimensions = dimensionsOf([length]);
  let sum = 0;
  yield* walk(runtime.pool, frame, {
    kernel: b instanceof StoredMatrix ? "dotMatrices" : "dotWithValues",
    // Every walk has a matrix. For two arrays, nothing of it is read.
    matrix:
      a instanceof StoredMatrix
        ? a.describe(frame)
        : new MatrixLayout(FORMATS.f32, undefined, dimensions).describe(frame, 0, 1),
    otherMatrix: b instanceof StoredMatrix ? yield* b.bringTo(frame) : 0,
    rows: a instanceof StoredMatrix ? undefined : valueRows(a, length, 0),
    otherRows: b instanceof StoredMatrix ? undefined : valueRows(b, length, 0),
    argument: a instanceof StoredMatrix && b instanceof StoredMatrix ? Math.max(careFor(a), careFor(b)) : 0,
    first: 0,
    end: dimensions.blocks,
    onResult(address) {
      sum += frame.arena.doubles[address / 8];
    },
  });
  return Math.fround(sum);
}

export function dot(runtime: Runtime, left: unknown, right: unknown): number {
  let a = checkVector(runtime, "a", left);
  let b = checkVector(runtime, "b", right);
  if (lengthOf(b) !== lengthOf(a)) throw outOfRange("the length of b", `that of a, ${lengthOf(a)}`, lengthOf(b));
  if (!(a instanceof StoredMatrix)) [a, b] = [b, a];
  const arena = a instanceof StoredMatrix ? a.storage.arena : runtime.arenas[0];
  return runtime.pool.complete(() => Frame.with(arena, (frame) => sumProducts(runtime, frame, a, b)));
}
