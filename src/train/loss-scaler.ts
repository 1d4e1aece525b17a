import { checkArray, checkInteger, checkOptions, outOfRange, wrongType } from "../core/arguments.ts";
import { checkRecipe, type Recipe, type RecipeName } from "./recipes.ts";

export interface LossScalerOptions {
  /** A power of two, 2¹⁶ by default. */
  readonly scale?: number | undefined;
  /** Good steps in a row after which the scale doubles, 2000 by default. */
  readonly growthSteps?: number | undefined;
}

/** Scaled gradients then stay far inside binary32's range. */
const MOST_EXPONENT = 60;

function isAllBelow(values: Float32Array, limit: number): boolean {
  for (let index = 0; index < values.length; index++) if (!(Math.abs(values[index]) < limit)) return false;
  return true;
}

/** Views that cover the same values, each of them once. Tied weights may share a gradient. */
function withoutOverlaps(arrays: readonly Float32Array[]): Float32Array[] {
  const ends = new Map<ArrayBufferLike, number>();
  return arrays
    .toSorted((a, b) => a.byteOffset - b.byteOffset)
    .map((values) => {
      const covered = ends.get(values.buffer) ?? 0;
      ends.set(values.buffer, Math.max(covered, values.byteOffset + values.byteLength));
      return values.subarray(Math.max(0, covered - values.byteOffset) / 4);
    });
}

/** Lifts gradients into a narrow format's range, by as much as does not overflow. `createLossScaler` makes one. */
export class LossScaler {
  readonly #isDynamic: boolean;
  readonly #growthSteps: number;
  #exponent: number;
  #goodSteps = 0;
  #skippedSteps = 0;

  /** @internal */
  constructor(isDynamic: boolean, exponent: number, growthSteps: number) {
    this.#isDynamic = isDynamic;
    this.#exponent = isDynamic ? exponent : 0;
    this.#growthSteps = growthSteps;
  }

  /** Multiply the loss's gradient by this. */
  get scale(): number {
    return 2 ** this.#exponent;
  }

  get skippedSteps(): number {
    return this.#skippedSteps;
  }

  /**
   * Takes all of a step's gradients, once. If they are finite, it divides them by the scale in place and returns true.
   * Otherwise it halves the scale and returns false, and the step must be skipped.
   */
  unscale(gradients: readonly Float32Array[]): boolean {
    if (!Array.isArray(gradients)) throw wrongType("gradients", "an Array of Float32Array", gradients);
    const arrays = withoutOverlaps(
      gradients.map((each, index) => checkArray(`gradients[${index}]`, each, "Float32Array")),
    );
    const limit = 2 ** 128 * this.scale;
    if (!arrays.every((values) => isAllBelow(values, limit))) {
      this.#skippedSteps++;
      this.#change(-1);
      return false;
    }
    const factor = 1 / this.scale;
    for (const values of factor === 1 ? [] : arrays)
      for (let index = 0; index < values.length; index++) values[index] *= factor;
    if (++this.#goodSteps === this.#growthSteps) this.#change(1);
    return true;
  }

  #change(doublings: number): void {
    this.#goodSteps = 0;
    if (this.#isDynamic) this.#exponent = Math.max(-MOST_EXPONENT, Math.min(MOST_EXPONENT, this.#exponent + doublings));
  }
}

/** For a recipe that needs no loss scaling the scale stays 1, so one training loop serves them all. */
export function createLossScaler(recipe: RecipeName | Recipe, options: LossScalerOptions = {}): LossScaler {
  const { scalesLoss } = checkRecipe(recipe);
  checkOptions("options", options, ["scale", "growthSteps"]);
  const { scale = 2 ** 16, growthSteps = 2000 } = options;
  const exponent = Math.round(Math.log2(Number(scale)));
  if (2 ** exponent !== scale || Math.abs(exponent) > MOST_EXPONENT)
    throw outOfRange("scale", `a power of two from 2 ** -${MOST_EXPONENT} to 2 ** ${MOST_EXPONENT}`, scale);
  checkInteger("growthSteps", growthSteps, 1, Number.MAX_SAFE_INTEGER);
  return new LossScaler(scalesLoss, exponent, growthSteps);
}
