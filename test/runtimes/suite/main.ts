// The suite that every runtime runs. It is bundled, and finds the installed package beside it.

import { ASYNC_CALLS } from "./async-calls.ts";
import { ENDURANCE } from "./endurance.ts";
import { FAULTS } from "./faults.ts";
import { createEngine } from "./host.ts";
import { plainHash, RESULTS } from "./results.ts";

const each = (tests, values) =>
  values.flatMap((value) => Object.entries(tests).map(([name, test]) => [`${name} (${value})`, () => test(value)]));

export default async function runSuite({ isEnduring, only = "" }) {
  // It is never disposed of, and the process must still exit.
  const { info } = await createEngine({ threads: 2 });
  const tests = [
    ...each(RESULTS, [...new Set([info.simd, "plain"])]),
    ...each(ASYNC_CALLS, [1, 3]),
    ...Object.entries({ ...FAULTS, ...(isEnduring && ENDURANCE) }),
  ];
  const [passed, failed] = [[], []];
  for (const [name, test] of tests.filter(([name]) => name.includes(only))) {
    const began = performance.now();
    try {
      await test();
      passed.push(`${name}: ${Math.round(performance.now() - began)} ms`);
    } catch (error) {
      failed.push(`${name}: ${error}\n${error.stack}`);
    }
  }
  return { info: { ...info }, passed, failed, hash: await plainHash() };
}
