// From one token to the next, most stages have the same jobs on the same addresses. Working them out again would take a
// tenth of a small model's time, as the weights push JavaScript out of the caches. So they are recorded.

import type { Arena } from "../runtime/arena.ts";
import type { Job, Steps } from "../runtime/steps.ts";
import type { Floats, Workspace } from "./workspace.ts";

interface Recording<Result> {
  readonly residual: Floats;
  /** Its part of the arena's stack. */
  readonly base: number;
  readonly top: number;
  /** Of its records: the index of each word, and its value. */
  readonly words: Uint32Array;
  readonly jobs: readonly Job[];
  /** The addresses of the flags that ask for a product's exact pass. */
  readonly guards: readonly number[];
  readonly result: Result;
}

/** With more rows, the jobs are long and seldom come again. */
const MOST_ROWS = 8;

/** The last of each stage. */
const recordings = new WeakMap<Arena, WeakMap<object, Recording<unknown>>>();

function* record<Result>(space: Workspace, stage: object, residual: Floats, steps: Steps<Result>): Steps<Result> {
  const { home, frame } = space;
  const base = home.stackTop;
  const [words, jobs]: [number[], Job[]] = [[], []];
  space.guards = [];
  frame.onPut = (address, bytes) => {
    for (let at = address / 4; at < (address + bytes) / 4; at++) words.push(at, home.words[at]);
  };
  let step = steps.next();
  for (; !step.done; step = steps.next()) {
    if (step.value) jobs.push(step.value);
    yield step.value;
  }
  const { guards } = space;
  [space.guards, frame.onPut] = [undefined, undefined];
  if (guards && frame.isAllOnStack) {
    const recording = {
      residual,
      base,
      top: home.stackTop,
      words: Uint32Array.from(words),
      jobs,
      guards,
      result: step.value,
    };
    recordings.set(home, (recordings.get(home) ?? new WeakMap()).set(stage, recording));
  }
  return step.value;
}

function* replay<Result>(space: Workspace, recording: Recording<Result>, begin: () => Steps<Result>): Steps<Result> {
  const { home, frame } = space;
  const { base, top, words, jobs, guards, result } = recording;
  frame.reserve(top - base);
  for (let index = 0; index < words.length; index += 2) home.words[words[index]] = words[index + 1];
  for (let index = 0; index < jobs.length - 1; index++) yield jobs[index];
  if (guards.some((address) => home.words[address / 4] !== 0)) return yield* begin();
  yield jobs[jobs.length - 1];
  return result;
}

/**
 * Runs the steps that `begin` makes, or their like from before. They must begin a stage, and read only `stage`, `residual` and
 * what else is lasting, or else drop the workspace's `guards`. Only the last job may spoil an input.
 */
export function repeat<Result>(
  space: Workspace,
  stage: object,
  residual: Floats,
  begin: () => Steps<Result>,
): Steps<Result> {
  if (residual.rows > MOST_ROWS || !space.isLastingOnStack) return begin();
  const { home } = space;
  const last = recordings.get(home)?.get(stage) as Recording<Result> | undefined;
  const isAlike =
    last?.base === home.stackTop && last.residual.address === residual.address && last.residual.rows === residual.rows;
  return isAlike && last.top <= home.stackEnd ? replay(space, last, begin) : record(space, stage, residual, begin());
}
