import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { createEngine } from "../../src/index.ts";
import { loadModel } from "../../src/llm/index.ts";
import { edited, engine, fixture, newPath, saved } from "../checkpoint/support.ts";
import { sabotagedWorker } from "../support/sabotage.ts";
import { chattyLlama, collect, countSteps, EXACTLY, randomIds, randomModel } from "./support.ts";

const CHATTY = chattyLlama();
const load = (options) => loadModel(engine, CHATTY, { ...EXACTLY, ...options });
const some = (maxTokens, options) => ({ maxTokens, ignoreEos: true, ...options });
const tokensOf = (model, prompt, options) => collect(model.generateTokens(prompt, options));
const textOf = async (generation) => (await collect(generation)).join("");

test.each(["model-llama", "model-gpt-oss"])(
  "greedy tokens of %s are the largest logits, while the cache grows",
  async (name) => {
    using model = await loadModel(engine, fixture(name), EXACTLY);
    const { vocabulary } = model.info;
    const generation = model.generateTokens([5, 6, 7], some(150));
    const tokens = await collect(generation);
    const logits = await model.logits([5, 6, 7, ...tokens]);
    for (const [index, token] of tokens.entries()) {
      const row = logits.subarray((index + 2) * vocabulary, (index + 3) * vocabulary);
      expect(Math.max(...row) - row[token]).toBeLessThan(1e-4);
    }
    expect(generation.stats).toMatchObject({ promptTokens: 3, cachedTokens: 0, tokens: 150, finish: "maxTokens" });
    const cacheBytes = engine.info.bytesInUse - model.info.weightBytes;
    expect(cacheBytes / model.info.cacheBytesPerToken).toSatisfy((room) => room >= 152 && room <= 1.25 * 160);
  },
);

test("overlapping calls share their steps, and give what each would alone", async () => {
  using model = await load();
  const calls = [3, 40, 1, 17].map((length, seed) => [
    randomIds(length, 128, seed),
    some(10 + seed, { temperature: 1, seed }),
  ]);
  const alone = [];
  for (const call of calls) alone.push(await tokensOf(model, ...call));
  model.clearCache();
  const counter = countSteps(model);
  expect(await Promise.all(calls.map((call) => tokensOf(model, ...call)))).toEqual(alone);
  expect(counter.steps).toBe(13);
});

test("a stream that nobody reads holds up no other", async () => {
  using model = await load();
  const paused = model.generateTokens([1], some(5));
  const first = await paused.next();
  const whole = await tokensOf(model, [1], some(5));
  expect([first.value, ...(await collect(paused))]).toEqual(whole);
});

test.each([
  [{ temperature: 1.5 }, 128],
  [{ temperature: 0.7, topK: 5 }, 5],
  [{ temperature: 2, topP: 0.6 }, 128],
  [{ temperature: 2, topK: 20, topP: 0.8 }, 20],
])("tokens are drawn with their probabilities: %j", async (options, most) => {
  using model = await load();
  const logits = await model.logits([9]);
  const shares = (ids) => {
    const weights = ids.map((id) => Math.exp(logits[id] / options.temperature));
    return weights.map((weight) => weight / weights.reduce((a, b) => a + b));
  };
  const ranked = [...logits.keys()].sort((a, b) => logits[b] - logits[a]).slice(0, most);
  const before = shares(ranked).map((_, rank, all) => all.slice(0, rank).reduce((a, b) => a + b, 0));
  const kept = ranked.filter((_, rank) => before[rank] < (options.topP ?? 2));
  const draws = 4000;
  const tokens = await Promise.all(
    Array.from({ length: draws }, (_, seed) => tokensOf(model, [9], some(1, { ...options, seed }))),
  );
  expect(kept).toEqual(expect.arrayContaining([...new Set(tokens.flat())]));
  for (const [rank, share] of shares(kept).entries()) {
    const count = tokens.filter(([token]) => token === kept[rank]).length;
    expect(Math.abs(count - draws * share)).toBeLessThan(4 * Math.sqrt(draws * share) + 2);
  }
});

test("sampling is as the checkpoint recommends, and the narrowest limits are greedy", async () => {
  using model = await load();
  using sampled = await loadModel(
    engine,
    chattyLlama({ "generation_config.json": { do_sample: true, temperature: 3 } }),
    EXACTLY,
  );
  const greedy = await tokensOf(model, [1], some(20));
  const drawn = await tokensOf(sampled, [1], some(20, { seed: 4 }));
  expect(drawn).toEqual(await tokensOf(model, [1], some(20, { seed: 4, temperature: 3 })));
  expect(drawn).not.toEqual(greedy);
  expect(await tokensOf(sampled, [1], some(20))).not.toEqual(await tokensOf(sampled, [1], some(20)));
  for (const options of [{ topK: 1 }, { topP: 0 }, { temperature: 1e-300 }])
    expect(await tokensOf(sampled, [1], some(20, options))).toEqual(greedy);
});

test("stop tokens and stop texts end an answer, and are left out", async () => {
  using model = await load();
  const options = some(400, { temperature: 5, seed: 1 });
  const tokens = await tokensOf(model, "a", options);
  const text = await textOf(model.generate("a", options));
  expect(text).toBe(model.detokenize(tokens));
  const until = (token) => tokens.slice(0, tokens.indexOf(token));
  expect(tokens).toContain(127);
  expect(await tokensOf(model, "a", { ...options, ignoreEos: false })).toEqual(until(127));
  expect(await tokensOf(model, "a", { ...options, stop: tokens[9] })).toEqual(until(tokens[9]));
  const stop = text.slice(30, 39);
  const generation = model.generate("a", { ...options, stop: [`${text.slice(10, 16)}never`, stop] });
  expect([await textOf(generation), generation.stats.finish]).toEqual([text.slice(0, text.indexOf(stop)), "stop"]);
});

test("chats reuse their caches between turns, and the oldest is freed", async () => {
  using model = await load();
  using fresh = await load();
  const chats = [..."abcde"].map((letter) => [{ role: "user", content: letter.repeat(30) }]);
  for (const chat of chats) await collect(model.generate(chat, some(3)));
  for (const [index, isCached] of [
    [1, true],
    [4, true],
    [0, false],
  ]) {
    const longer = [...chats[index], { role: "assistant", content: "no" }, { role: "user", content: "the end" }];
    const generation = model.generate(longer, some(8));
    expect(await textOf(generation)).toBe(await textOf(fresh.generate(longer, some(8))));
    expect(generation.stats.cachedTokens).toBe(isCached ? model.tokenize(chats[index]).length : 0);
  }
  model.clearCache();
  fresh.clearCache();
  expect(engine.info.bytesInUse).toBe(2 * model.info.weightBytes);
});

test("the context bounds the prompt and the answer", async () => {
  using model = await loadModel(
    engine,
    await edited("model-llama", (_, config) => (config.max_position_embeddings = 40)),
  );
  const generation = model.generateTokens(randomIds(35, 128), { ignoreEos: true });
  expect([(await collect(generation)).length, generation.stats.finish]).toEqual([6, "context"]);
  await expect(tokensOf(model, randomIds(41, 128))).rejects.toThrow(
    "the prompt has 41 tokens, and the model's context holds 40",
  );
  await expect(model.logits(new Int32Array(2 ** 26))).rejects.toThrow("context holds 40");
  await expect(collect(model.generate("a".repeat(2 ** 28)))).rejects.toThrow("far too many tokens");
});

test("timers run between tokens, and an abort ends just its own stream", async () => {
  using model = await load();
  const want = await tokensOf(model, [2], some(60));
  const controller = new AbortController();
  const [aborted, other] = [
    tokensOf(model, [1], some(4000, { signal: controller.signal })),
    tokensOf(model, [2], some(60)),
  ];
  setTimeout(() => controller.abort(new Error("enough")), 2);
  await expect(aborted).rejects.toThrow("enough");
  expect(await other).toEqual(want);
  await expect(model.logits([1], { signal: controller.signal })).rejects.toThrow("enough");
});

test("an abort in the middle of a step leaves a cache that is right", async () => {
  using model = await load({ batchTokens: 16 });
  const prompt = randomIds(100, 128);
  const want = await tokensOf(model, prompt, some(5));
  model.clearCache();
  const controller = new AbortController();
  let jobs = 0;
  model.scheduler.observe = function* (steps) {
    for (const job of steps) yield ++jobs === 100 ? controller.abort() : job;
  };
  await expect(tokensOf(model, prompt, some(5, { signal: controller.signal }))).rejects.toThrow("aborted");
  const again = model.generateTokens(prompt, some(5));
  expect([await collect(again), again.stats.cachedTokens > 0]).toEqual([want, true]);
});

test.each(["model", "engine"])("disposing of the %s ends what is under way, and frees everything", async (what) => {
  using own = await createEngine({ threads: 2 });
  const model = await loadModel(own, CHATTY);
  const [running, paused] = [tokensOf(model, [1], some(4000)), model.generateTokens([2], some(9))];
  await paused.next();
  ({ model, engine: own })[what].dispose();
  const expectEnded = (call) => expect(call).rejects.toThrow(`the ${what} has been disposed of`);
  await Promise.all([running, collect(paused), model.logits([1])].map(expectEnded));
  await expect.poll(() => own.info.bytesInUse).toBe(0);
});

test("a generation survives the loss of a worker", async () => {
  const { config, tensors } = randomModel({ hidden_size: 512, intermediate_size: 1024 });
  const [source, workerUrl] = [saved(tensors, config), newPath("worker.cjs")];
  const real = readFileSync(new URL("../../dist/worker.js", import.meta.url), "utf8");
  writeFileSync(workerUrl, sabotagedWorker(real, 'if (tiles > 60) throw new Error("lost")'));
  using faulty = await createEngine({ threads: 2, workerUrl });
  using model = await loadModel(faulty, source);
  using healthy = await loadModel(engine, source);
  for (let seed = 0; faulty.info.threads === 2; seed++) {
    const options = some(30, { temperature: 1, seed });
    expect(await tokensOf(model, [seed % 24], options)).toEqual(await tokensOf(healthy, [seed % 24], options));
  }
});

test("an aborted stream gives its cache back without being read again", async () => {
  using model = await load();
  const controller = new AbortController();
  await model.generateTokens([1], some(9, { signal: controller.signal })).next();
  controller.abort();
  model.clearCache();
  await expect.poll(() => engine.info.bytesInUse).toBe(model.info.weightBytes);
});

test("long prompts of one length do not get each other's activations", async () => {
  const { config, tensors } = randomModel({ num_hidden_layers: 1, num_attention_heads: 64, head_dim: 32 });
  using own = await createEngine({ threads: 1 });
  using model = await loadModel(own, saved(tensors, config), EXACTLY);
  const prompts = [1, 2, 3, 4, 5, 6].map((seed) => randomIds(200, 24, seed));
  const got = [];
  for (const prompt of prompts) got.push(...(await tokensOf(model, prompt, some(1))));
  for (const [index, prompt] of prompts.entries()) {
    const last = (await model.logits(prompt)).subarray(-24);
    expect(got[index]).toBe(last.indexOf(Math.max(...last)));
  }
});

test("a chat's cache is reused when a long answer is left out of the next turn", async () => {
  using model = await load();
  const prompt = randomIds(20, 128);
  await tokensOf(model, prompt, some(100));
  const generation = model.generateTokens([...prompt.slice(0, -2), 127, 127, 127], some(1));
  await collect(generation);
  expect(generation.stats.cachedTokens).toBe(18);
});
