import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { CONTEXT } from "./model.ts";

export interface Corpus {
  readonly text: Uint8Array;
  /** Positions of bytes that are never targets in training. */
  readonly heldOut: readonly number[];
  trainingPosition(uniform: () => number): number;
}

/** Every tenth stretch of this many bytes is held out. */
const STRETCH = 256;
const MOST_HELD_OUT = 8192;
const LEAST_BYTES = 20 * STRETCH;
const MOST_BYTES = 2 ** 28;
const SOURCE = join(import.meta.dirname, "../../src");

const isHeldOut = (position: number): boolean => Math.floor(position / STRETCH) % 10 === 9;

function ownSource(): Buffer {
  const names = readdirSync(SOURCE, { recursive: true, encoding: "utf8" }).filter((name) =>
    /(?<!generated)\.ts$/.test(name),
  );
  return Buffer.concat(names.sort().map((name) => readFileSync(join(SOURCE, name))));
}

/** Without a path, the text is this repository's TypeScript source. Any file will do, as the model reads bytes. */
export function readCorpus(path: string | undefined): Corpus {
  if (path !== undefined && statSync(path).isDirectory()) throw new Error(`${path} is a folder, and not a text`);
  if (path !== undefined && statSync(path).size > MOST_BYTES) throw new Error(`${path} has over ${MOST_BYTES} bytes`);
  const saved = path === undefined ? ownSource() : readFileSync(path);
  const text = Buffer.from(saved.toString("latin1").replace(/^\xef\xbb\xbf|\r(?=\n)/g, ""), "latin1");
  if (text.length < LEAST_BYTES)
    throw new Error(`${path} has ${text.length} bytes, and at least ${LEAST_BYTES} are needed`);
  const heldOut: number[] = [];
  const stride = Math.ceil(text.length / 10 / MOST_HELD_OUT) | 1;
  for (let position = 0; position < text.length; position += stride) if (isHeldOut(position)) heldOut.push(position);
  function trainingPosition(uniform: () => number): number {
    const position = CONTEXT + Math.floor(uniform() * (text.length - CONTEXT));
    return isHeldOut(position) ? trainingPosition(uniform) : position;
  }
  return { text, heldOut, trainingPosition };
}

/** The held-out loss of predicting each byte from the one before, with the best of several smoothings. */
export function bigramLoss({ text, heldOut }: Corpus): number {
  const [pairs, firsts] = [new Float64Array(256 * 256), new Float64Array(256)];
  for (let position = 1; position < text.length; position++) {
    if (isHeldOut(position)) continue;
    pairs[256 * text[position - 1] + text[position]]++;
    firsts[text[position - 1]]++;
  }
  const lossWith = (prior: number): number =>
    heldOut.reduce((sum, position) => {
      const before = text[position - 1];
      return sum - Math.log((pairs[256 * before + text[position]] + prior) / (firsts[before] + 256 * prior));
    }, 0) / heldOut.length;
  return Math.min(...[1, 0.1, 0.01, 0.001].map(lossWith));
}
