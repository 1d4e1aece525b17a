import { describe, expect, test } from "vitest";
import { gaussian, seededUniform } from "../../src/core/random.ts";
import { FORMATS } from "../../src/index.ts";
import { createLinear, createLossScaler, RECIPES } from "../../src/train/index.ts";
import { dequantize, quantize } from "../reference/formats.ts";
import { product, transposed, worstError } from "../reference/products.ts";
import { expectSame } from "../support/assertions.ts";
import { startEngines } from "../support/engines.ts";

const sets = await startEngines(1, 3);
const [{ engine }] = sets;
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);

function example(m, n, k) {
  return { weights: gaussian(n * k, 1, 0.05), input: gaussian(m * k, 2), outputGradient: gaussian(m * n, 3, 1e-3) };
}

function step(layer, { input, outputGradient }) {
  return {
    output: layer.output(input),
    inputGradient: layer.inputGradient(outputGradient),
    weightGradient: layer.weightGradient(outputGradient, input),
  };
}

function uniformRecipe(operand) {
  const products = Object.entries(RECIPES.f32)
    .slice(0, 3)
    .map(([name, operands]) => [name, Object.fromEntries(Object.keys(operands).map((each) => [each, operand]))]);
  return { ...Object.fromEntries(products), scalesLoss: false };
}

test("f32 gradients match finite differences", () => {
  const { weights, input } = example(5, 7, 9);
  const layer = createLinear(engine, weights, { shape: [7, 9], recipe: "f32" });
  const loss = () => layer.output(input).reduce((sum, y, at) => sum + Math.sin(y + at), 0);
  const outputGradient = layer.output(input).map((y, at) => Math.cos(y + at));
  const { inputGradient, weightGradient } = step(layer, { input, outputGradient });
  for (const [values, gradient] of [
    [input, inputGradient],
    [weights, weightGradient],
  ]) {
    for (const [at, value] of values.entries()) {
      const [above, below] = [1, -1].map((sign) => values.fill(value + sign / 256, at, at + 1) && loss());
      values[at] = value;
      expect((above - below) * 128).toBeCloseTo(gradient[at], 3);
    }
  }
});

describe.each(sets)("$name", ({ engine, engines }) => {
  test.each(Object.keys(RECIPES))("%s: each product is that of its quantized operands", (name) => {
    for (const [m, n, k] of [
      [150, 140, 131],
      [1, 3, 70],
      [33, 64, 1],
    ]) {
      const arrays = example(m, n, k);
      const { weights, input, outputGradient } = arrays;
      const operands = {
        output: [k, { input, weights }],
        inputGradient: [n, { outputGradient, weights: transposed(weights, n) }],
        weightGradient: [m, { outputGradient: transposed(outputGradient, m), input: transposed(input, m) }],
      };
      const layerOf = (each) => createLinear(each, weights, { shape: [n, k], recipe: name, seed: 4 });
      const [results, threaded] = engines.map((each) => step(layerOf(each), arrays));
      const draws = seededUniform(4);
      for (const [productName, [length, pair]] of Object.entries(operands)) {
        const [left, right] = Object.entries(pair).map(([operand, values]) => {
          const { format, scale, block, rounding } = RECIPES[name][productName][operand];
          // The reference has neither a search nor random draws, which have tests of their own.
          if (!rounding && format !== "hif8") return dequantize(quantize(values, length, format, { scale, block }));
          const seed = rounding && Math.floor(draws() * 2 ** 32);
          using tensor = engine.quantize(values, {
            format,
            scale,
            block,
            rounding,
            seed,
            shape: [values.length / length, length],
          });
          return tensor.dequantize();
        });
        expect(worstError(results[productName], product(left, right, length))).toBeLessThan(2 ** -16);
        expectSame(threaded[productName], results[productName]);
      }
    }
    expect(engines.map(({ info }) => info.bytesInUse)).toEqual([0, 0]);
  });

  test.each(Object.keys(FORMATS))("the values flushed by %s are counted", (format) => {
    const input = gaussian(300 * 170, 5).map((value, at) => (at % 7 === 0 ? 0 : value * 2 ** -(at % 150)));
    const layer = createLinear(engines[1], gaussian(170, 6), { shape: [1, 170], recipe: uniformRecipe({ format }) });
    layer.output(input);
    layer.output(input);
    using tensor = engine.quantize(input, { shape: [300, 170], format });
    const flushed = tensor.dequantize().filter((value, at) => value === 0 && input[at] !== 0).length;
    expect(layer.stats.output.input.flushed).toBe(flushed / input.length);
    expect(flushed > 0).toBe(format !== "f32");
  });
});

test.each([
  [{ format: "f16" }, [65519, 65520, -1e6, Number.NaN], 3],
  [{ format: "f32" }, [3.4e38, -Infinity, 1, 1], 1],
  [{ format: "hif8", scale: "none" }, [40959, 40960, -5e4, 1], 2],
  [{ format: "mxfp4" }, [6.9, 7, -7.9, 1], 2],
  [{ format: "mxfp4", scale: "rceil" }, [6.9, 7, -7.9, 1], 0],
  [{ format: "fp8-e4m3" }, [1e30, 7, 1, 1], 0],
])("the values that overflow %j are counted", (operand, values, count) => {
  const layer = createLinear(engine, new Float32Array(4), { shape: [1, 4], recipe: uniformRecipe(operand) });
  layer.output(Float32Array.from(values));
  expect([layer.stats.output.input.overflowed, layer.stats.output.weights.overflowed]).toEqual([count / 4, 0]);
  layer.resetStats();
  expect(layer.stats.output.input).toEqual({ overflowed: 0, flushed: 0 });
});

test("small gradients vanish in FP16 without loss scaling, and survive with it", () => {
  const { weights, input } = example(32, 16, 16);
  const small = gaussian(32 * 16, 7, 4e-9);
  const layerOf = (recipe) => createLinear(engine, weights, { shape: [16, 16], recipe });
  const [want, layer, scaler] = [
    layerOf("f32").weightGradient(small, input),
    layerOf("fp16"),
    createLossScaler("fp16"),
  ];
  expect(layer.weightGradient(small, input).every((value) => value === 0)).toBe(true);
  expect(layer.stats.weightGradient.outputGradient.flushed).toBe(1);
  layer.resetStats();
  const got = layer.weightGradient(
    small.map((value) => value * scaler.scale),
    input,
  );
  expect(scaler.unscale([got.subarray(9), got, got.subarray(3, 5)])).toBe(true);
  const errors = got.map((value, at) => value - want[at]);
  expect(Math.sqrt(dot(errors, errors) / dot(want, want))).toBeLessThan(1e-3);
  expect(layer.stats.weightGradient.outputGradient.flushed).toBe(0);
});

test("the loss scale halves and skips a step on overflow, and doubles after good steps", () => {
  const layer = createLinear(engine, Float32Array.of(1), { shape: [1, 1], recipe: "fp16" });
  const scaler = createLossScaler("fp16", { growthSteps: 2 });
  const history = Array.from({ length: 6 }, () => {
    const { scale } = scaler;
    const gradient = layer.weightGradient(Float32Array.of(3 * scale), Float32Array.of(1));
    return [Math.log2(scale), scaler.unscale([gradient]) && gradient[0]];
  });
  expect(history).toEqual([
    [16, false],
    [15, false],
    [14, 3],
    [14, 3],
    [15, false],
    [14, 3],
  ]);
  expect(scaler.skippedSteps).toBe(3);
  const fixed = createLossScaler("bf16", { growthSteps: 1 });
  expect([1, Number.NaN].map((value) => [fixed.unscale([Float32Array.of(value)]), fixed.scale])).toEqual([
    [true, 1],
    [false, 1],
  ]);
});

test("each stochastic product draws afresh, and reads the master weights as they are now", () => {
  const { weights, input, outputGradient } = example(32, 32, 32);
  const layer = createLinear(engine, weights, { shape: [32, 32], recipe: "mxfp4", seed: 1 });
  expect(layer.inputGradient(outputGradient)).not.toEqual(layer.inputGradient(outputGradient));
  const [bias, out] = [gaussian(32, 9), new Float32Array(32 * 32)];
  weights.fill(0);
  expect(layer.output(input, { bias, out })).toBe(out);
  expectSame(out.subarray(32, 64), bias);
});

const ones = (length) => new Float32Array(length).fill(1);
const linear = (options) => createLinear(engine, ones(6), { shape: [2, 3], recipe: "fp8-hybrid", ...options });

test.each([
  [() => linear({ recipe: "fp8" }), "recipe must be one of"],
  [
    () => linear({ recipe: { ...RECIPES.f32, output: { input: { format: "f32" } } } }),
    "recipe.output.weights must be an object",
  ],
  [() => linear({ recipe: uniformRecipe({ format: "mxfp4", block: "row" }) }), "recipe.output.input.block must be 32"],
  [() => linear({ recipe: { ...RECIPES.hif8, scalesLoss: true } }), "for loss scaling"],
  [() => linear({ shape: [6] }), "shape must be [N, K]"],
  [() => linear({ shape: [3, 3] }), "weights.length must be 9"],
  [() => linear().output(ones(4)), "input.length must be a positive multiple of 3"],
  [() => linear().output([1, 2, 3]), "input must be a Float32Array"],
  [() => linear().weightGradient(ones(4), ones(3)), "input.length must be 6 for the 2 rows of outputGradient"],
  [
    () => linear().weightGradient(ones(2), ones(3).fill(Number.NaN, 2)),
    "input[2] (row 0, column 2) must be finite for fp8-e4m3",
  ],
  [() => linear().inputGradient(ones(2), { out: ones(2) }), "out.length must be 3"],
  [() => createLossScaler("fp16", { scale: 1000 }), "scale must be a power of two"],
  [() => createLossScaler("fp16").unscale(ones(2)), "gradients must be an Array"],
])("bad input is refused (%#)", (call, message) => {
  expect(call).toThrow(message);
  expect(engine.info.bytesInUse).toBe(0);
});
