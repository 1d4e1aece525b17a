import { CheckpointError, quote } from "../errors.ts";
import { isRecord, type Json } from "../json.ts";

/** The fields of a config, by the names that transformers gives them. Errors name the file, and the key as it is there. */
export class Settings {
  readonly #file: string;
  readonly #fields: Json;
  readonly #ownKeys: Readonly<Record<string, string>>;

  /** `ownKeys` has the file's keys, where those are different. */
  constructor(file: string, fields: Json, ownKeys: Readonly<Record<string, string>> = {}) {
    this.#file = file;
    this.#fields = fields;
    this.#ownKeys = ownKeys;
  }

  /** Null counts as absent. */
  get(key: string): unknown {
    return this.#fields[this.#ownKeys[key] ?? key] ?? undefined;
  }

  /** These settings with the fields of some objects among them on top, and `defaults` underneath. */
  flatten(keys: readonly string[], defaults: Json = {}): Settings {
    const inner = keys.map((key) => this.get(key) ?? {});
    const wrong = inner.findIndex((each) => !isRecord(each));
    if (wrong >= 0) throw this.refusal(keys[wrong], "an object");
    return new Settings(this.#file, Object.assign({ ...defaults }, this.#fields, ...inner), this.#ownKeys);
  }

  /** A whole number from 1 to `most`. */
  count(key: string, otherwise?: number, most: number = 2 ** 24): number {
    const value = this.get(key) ?? otherwise;
    if (typeof value === "number" && Number.isInteger(value) && value >= 1 && value <= most) return value;
    throw this.refusal(key, `a whole number from 1 to ${most}`);
  }

  positive(key: string, otherwise?: number): number {
    const value = this.get(key) ?? otherwise;
    if (typeof value === "number" && value > 0 && value < 2 ** 100) return value;
    throw this.refusal(key, "a positive number");
  }

  choice<const Choice>(key: string, choices: readonly Choice[], otherwise?: Choice): Choice {
    const value = (this.get(key) ?? otherwise) as Choice;
    if (choices.includes(value)) return value;
    throw this.refusal(key, choices.map(quote).join(" or "));
  }

  flag(key: string, otherwise = false): boolean {
    return this.choice(key, [true, false], otherwise);
  }

  /** Each of these may be left out, or must have this value. */
  assume(values: Json): void {
    for (const [key, value] of Object.entries(values)) {
      const given = this.get(key);
      if (given !== undefined && JSON.stringify(given) !== JSON.stringify(value))
        throw this.refusal(key, value === null ? "its absence" : quote(value));
    }
  }

  refusal(key: string, supported: string): CheckpointError {
    const [name, value] = [this.#ownKeys[key] ?? key, this.get(key)];
    if (value === undefined) return new CheckpointError(`${this.#file} has no ${name}`);
    return new CheckpointError(`${this.#file} has ${name} ${quote(value)}. What is supported is ${supported}`);
  }
}
