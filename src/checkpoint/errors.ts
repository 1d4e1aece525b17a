/** A checkpoint that is damaged, unsupported or out of reach, or a conversion that is refused. */
export class CheckpointError extends Error {
  override name = "CheckpointError";
}

/** What is wrong with a file or a tensor, as the rest of a sentence. Whoever catches it names the subject. */
export class Fault extends Error {}

/** A value from a file, short enough for a message. */
export function quote(value: unknown): string {
  const text = Array.isArray(value) ? JSON.stringify(value.slice(0, 9)).replaceAll(",", ", ") : JSON.stringify(value);
  return text === undefined ? "nothing" : text.length > 200 ? `${text.slice(0, 200)}…` : text;
}

/** The message of the error that set the others off: `fetch` hides it behind "fetch failed". */
export function rootCause(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause instanceof Error ? rootCause(error.cause) : error.message || error.name;
}
