import { setTimeout as pause } from "node:timers/promises";
import { Bench } from "tinybench";
import { median } from "../src/cli/statistics.ts";

export interface Task {
  readonly name: string;
  /** Multiply-adds, or values, in one run. */
  readonly work: number;
  readonly isAsync?: boolean;
  run(): unknown;
}

const TURN_MILLISECONDS = 40;
/** Lets the threads of the last task stop spinning. */
const PAUSE_MILLISECONDS = 20;

/** Each task's median rate, in 10⁹ a second. Tasks take turns, so that a noisy spell falls on all of them. */
export async function race(tasks: readonly Task[], rounds: number): Promise<Record<string, number>> {
  const times = tasks.map((): number[] => []);
  // Round 0 is the warm-up.
  for (let round = 0; round <= rounds; round++) {
    for (const [index, { name, run, isAsync = false }] of tasks.entries()) {
      await pause(PAUSE_MILLISECONDS);
      const bench = new Bench({ time: TURN_MILLISECONDS, iterations: 1, warmup: false, throws: true });
      const [{ result }] = await bench.add(name, run, { async: isAsync }).run();
      if (result.state !== "completed") throw new Error(`${name} ended as ${result.state}`);
      if (round > 0) times[index].push(result.latency.p50);
    }
  }
  return Object.fromEntries(tasks.map(({ name, work }, index) => [name, work / median(times[index]) / 1e6]));
}
