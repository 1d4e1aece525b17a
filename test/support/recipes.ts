import { seededUniform } from "../../src/core/random.ts";
import { FORMATS } from "../../src/formats/formats.ts";
import * as reference from "../reference/index.ts";

/** One of each kind that the kernels tell apart: whole rows, whole blocks, half blocks, octets, and less. */
const BLOCKS = ["row", "tensor", [1, 128], [128, 128], [3, 48], [2, 8], [5, 7]];

/** Every format with its default block, and each other block with one of the formats that take it. */
export const RECIPES = Object.values(FORMATS).flatMap(({ name, scaling }, index) =>
  [undefined, ...(scaling === "f32" ? BLOCKS.slice(1).filter((_, turn) => (turn + index) % 3 === 0) : [])].map(
    (block) => recipe(name, block),
  ),
);

/** Every format with every block. */
export const ALL_RECIPES = Object.values(FORMATS).flatMap(({ name, scaling }) =>
  (scaling === "f32" ? BLOCKS : [undefined]).map((block) => recipe(name, block)),
);

function recipe(format, block) {
  return { format, block, title: block ? `${format} by ${block}` : format };
}

/** Parts of the right sizes, with elements and scales drawn by the two functions from a uniform number. */
export function randomParts({ format, block }, n, k, seed, element, scale) {
  const uniform = seededUniform(seed);
  const parts = reference.quantize(new Float32Array(n * k), k, format, { block });
  parts.elements = reference.packCodes(
    format,
    Array.from({ length: n * k }, () => element(uniform())),
    k,
  );
  parts.scales &&= parts.scales.map((_, index) => scale(uniform(), index));
  if (!parts.scales) delete parts.scales;
  return parts;
}
