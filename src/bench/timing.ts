import { Bench } from "tinybench";
import { median } from "./statistics.ts";

export interface Task {
  readonly name: string;
  /** Multiply-adds, or values, in one run. */
  readonly work: number;
  /** As in `Packed`. */
  readonly isPeer?: boolean | undefined;
  /** Whether `run` returns a promise, as a peer's does. */
  readonly isAsync?: boolean;
  run(): unknown;
}

const TURN_MILLISECONDS = 40;
/** Lets a peer's threads stop spinning. */
const PAUSE_MILLISECONDS = 20;

/** Each task's median rate, in 10⁹ a second. Tasks take turns, so that a noisy spell falls on all of them. */
export async function race(
  tasks: readonly Task[],
  rounds: number,
  turnMilliseconds: number = TURN_MILLISECONDS,
): Promise<Record<string, number>> {
  const times = tasks.map((): number[] => []);
  const pause = tasks.some(({ isPeer }) => isPeer) ? PAUSE_MILLISECONDS : 1;
  // Round 0 is the warm-up.
  for (let round = 0; round <= rounds; round++) {
    for (const [index, { name, run, isPeer = false, isAsync = isPeer }] of tasks.entries()) {
      await new Promise((resolve) => setTimeout(resolve, pause));
      const bench = new Bench({ time: turnMilliseconds, iterations: 1, warmup: false, throws: true });
      const [{ result }] = await bench.add(name, run, { async: isAsync }).run();
      if (result.state !== "completed") throw new Error(`${name} ended as ${result.state}`);
      // A browser's clock may be too coarse for one run.
      if (round > 0) times[index].push(result.latency.p50 || result.latency.mean);
    }
  }
  return Object.fromEntries(tasks.map(({ name, work }, index) => [name, work / median(times[index]) / 1e6]));
}
