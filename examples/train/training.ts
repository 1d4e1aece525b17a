import type { Engine } from "narrowfloat";
import { createLossScaler, type OperandStats, type RecipeName } from "narrowfloat/train";
import { seededUniform } from "../../src/core/random.ts";
import type { Corpus } from "./corpus.ts";
import { ByteModel, type Parameter } from "./model.ts";

export interface Settings {
  readonly steps: number;
  readonly seed: number;
  /** Whether the output layer stays in BF16 under recipes of fewer bits. */
  readonly keepOutput: boolean;
}

export interface Run {
  readonly recipe: RecipeName;
  /** Held-out losses, in nats for each byte. */
  readonly curve: readonly { step: number; loss: number }[];
  readonly seconds: number;
  readonly skippedSteps: number;
  /** The worst of any operand of any layer. */
  readonly worst: OperandStats;
}

const BATCH = 256;
const PEAK_RATE = 6e-3;
const WARM_UP_SHARE = 0.05;
const [MEAN_DECAY, SQUARE_DECAY] = [0.9, 0.99];
const POINTS = 10;
const WIDE_RECIPES: readonly RecipeName[] = ["f32", "bf16", "fp16"];

/** Returns what takes a step of Adam, at a rate. */
function adam(parameters: readonly Parameter[]): (rate: number) => void {
  const moments = parameters.map(({ values }) => [new Float32Array(values.length), new Float32Array(values.length)]);
  let steps = 0;
  return (rate) => {
    steps++;
    const corrected = (rate * Math.sqrt(1 - SQUARE_DECAY ** steps)) / (1 - MEAN_DECAY ** steps);
    for (const [index, { values, gradient }] of parameters.entries()) {
      const [means, squares] = moments[index];
      for (let at = 0; at < values.length; at++) {
        means[at] = MEAN_DECAY * means[at] + (1 - MEAN_DECAY) * gradient[at];
        squares[at] = SQUARE_DECAY * squares[at] + (1 - SQUARE_DECAY) * gradient[at] * gradient[at];
        values[at] -= (corrected * means[at]) / (Math.sqrt(squares[at]) + 1e-8);
      }
    }
  };
}

function heldOutLoss(model: ByteModel, { text, heldOut }: Corpus): number {
  let sum = 0;
  for (let first = 0; first < heldOut.length; first += BATCH) {
    const positions = heldOut.slice(first, first + BATCH);
    sum += model.loss(text, positions) * positions.length;
  }
  return sum / heldOut.length;
}

/** Every recipe starts from the same weights and sees the same batches. */
export function train(engine: Engine, corpus: Corpus, recipe: RecipeName, settings: Settings, onStep: () => void): Run {
  const { steps, seed, keepOutput } = settings;
  const began = performance.now();
  const model = new ByteModel(engine, recipe, keepOutput && !WIDE_RECIPES.includes(recipe) ? "bf16" : recipe, seed);
  const [update, scaler, uniform] = [
    adam(model.parameters),
    createLossScaler(recipe, { growthSteps: 100 }),
    seededUniform(-1 - seed),
  ];
  const gradients = model.parameters.map(({ gradient }) => gradient);
  const curve: { step: number; loss: number }[] = [];
  for (let step = 1; step <= steps; step++) {
    model.loss(
      corpus.text,
      Array.from({ length: BATCH }, () => corpus.trainingPosition(uniform)),
      scaler.scale,
    );
    const done = step / (steps + 1);
    if (scaler.unscale(gradients)) update(PEAK_RATE * Math.min(done / WARM_UP_SHARE, 1 - done));
    if (step === steps || step % Math.ceil(steps / POINTS) === 0)
      curve.push({ step, loss: heldOutLoss(model, corpus) });
    onStep();
  }
  const stats: OperandStats[] = model.layers.flatMap(({ linear }) =>
    Object.values(linear.stats).flatMap(Object.values),
  );
  const worstOf = (kind: keyof OperandStats): number => Math.max(...stats.map((each) => each[kind]));
  const worst = { overflowed: worstOf("overflowed"), flushed: worstOf("flushed") };
  return { recipe, curve, seconds: (performance.now() - began) / 1000, skippedSteps: scaler.skippedSteps, worst };
}
