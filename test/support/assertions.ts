// These run in any runtime, with no test framework.

export function assert(condition, message) {
  if (!condition) throw new Error(message);
}

/** Equal bit for bit, the sign of zero included, except that any NaN equals any other. */
export function expectSame(got, want) {
  assert(got.length === want.length, `got ${got.length} values, want ${want.length}`);
  const index = got.findIndex((value, i) => !Object.is(value, want[i]));
  if (index >= 0) throw new Error(`at ${index} of ${got.length}: got ${got[index]}, want ${want[index]}`);
}

export function expectMatch(text, pattern) {
  assert(pattern.test(text), `"${text}" does not match ${pattern}`);
}

/** `pattern` is matched against the error's name and message. */
export async function expectRejection(promise, pattern) {
  const describe = (error) => `${error.name}: ${error.message}`;
  expectMatch(await promise.then(() => "no error", describe), pattern);
}
