import fc from "fast-check";

/** Checks a property on the same `runs` inputs every time. Each has a `seed` beside the named values. */
export function check(runs, arbitraries, property) {
  fc.assert(fc.property(fc.record({ seed: fc.nat(), ...arbitraries }), property), { seed: 2027, numRuns: runs });
}

export const between = (min, max) => fc.noBias(fc.integer({ min, max }));
