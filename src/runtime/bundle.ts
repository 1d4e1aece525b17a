import type { Arena } from "./arena.ts";
import type { Frame } from "./frame.ts";
import type { Job, Steps } from "./steps.ts";
import { KERNELS } from "./tiles.ts";

/** Jobs of one arena as one, which `bundleKernel` runs. */
function bundle(frame: Frame, jobs: readonly Job[]): Job {
  if (jobs.length === 1) return jobs[0];
  const words = [jobs.length];
  let [tiles, work] = [0, 0];
  for (const job of jobs) {
    words.push(KERNELS.indexOf(job.kernel), job.record, job.tiles);
    tiles += job.tiles;
    work += job.work;
  }
  return { arena: frame.arena, kernel: "bundle", record: frame.putWords(words), tiles, work, share: 0, parts: jobs };
}

/**
 * Runs calls side by side: their first jobs as one, then their second, and so on. Threads then wait for each other less
 * often, and have more tiles to share. The calls must not begin frames of their own, nor have anything to do `meanwhile`.
 */
export function* together(frameOf: (arena: Arena) => Frame, calls: readonly Steps[]): Steps {
  for (let live = calls; live.length > 0; ) {
    if (live.length === 1) return yield* live[0];
    let jobs: Job[] = [];
    const unfinished: Steps[] = [];
    for (const steps of live) {
      const step = steps.next();
      if (step.done) continue;
      unfinished.push(steps);
      if (step.value?.parts) jobs.push(...step.value.parts);
      else if (step.value) jobs.push(step.value);
    }
    live = unfinished;
    while (jobs.length > 0) {
      const { arena } = jobs[0];
      const isAlone = jobs.every((job) => job.arena === arena);
      yield bundle(frameOf(arena), isAlone ? jobs : jobs.filter((job) => job.arena === arena));
      jobs = isAlone ? [] : jobs.filter((job) => job.arena !== arena);
    }
  }
}
