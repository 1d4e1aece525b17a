/** Escapes control characters, so that names from files cannot drive the terminal. The escapes are valid in JSON. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** The same for running text, which keeps its lines and tabs. */
export function printableLines(text: string): string {
  return text.replace(/[^\r\n\t]+/g, printable).replaceAll("\r", "");
}

/** Line breaks within strings are escaped already, so each line can be made printable by itself. */
export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2).split("\n").map(printable).join("\n"));
}
