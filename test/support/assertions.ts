import { expect } from "vitest";

/** Equal bit for bit, the sign of zero included, except that any NaN equals any other. */
export function expectSame(got, want) {
  expect(got.length).toBe(want.length);
  const index = got.findIndex((value, i) => !Object.is(value, want[i]));
  if (index >= 0) expect.fail(`at ${index} of ${got.length}: got ${got[index]}, want ${want[index]}`);
}
