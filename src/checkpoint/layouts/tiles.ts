// The size of FP8's tiles. It comes from the config: 136 rows under two scales are 128 and 8, not 68 and 68.

import type { FormatName } from "../../index.ts";
import { isSizeList } from "../containers/safetensors.ts";
import type { Stored } from "../containers/stored.ts";
import { Fault, quote } from "../errors.ts";
import type { Json } from "../json.ts";
import { scaleShapeOf } from "./row-major.ts";

export type Tile = readonly [number, number];

export function elementOfFp8({ dtype }: Stored): "e4m3" | "e5m2" | undefined {
  return dtype === "F8_E4M3" ? "e4m3" : dtype === "F8_E5M2" ? "e5m2" : undefined;
}

export function isTile(value: unknown): value is Tile {
  return isSizeList(value) && value.length === 2 && value.every((size) => size > 0 && size <= 2 ** 30);
}

/** Every tile that a `quantization_config` states. */
export function tilesIn(quantization: Json): Tile[] {
  const groups = Object.values<Json | undefined>(quantization.config_groups ?? {}).map((group) => group?.weights);
  const ofGroups = groups.map(
    (weights) => weights?.block_structure ?? (weights?.num_bits === 8 && [1, weights.group_size]),
  );
  return [quantization.weight_block_size, ...ofGroups].filter(isTile);
}

export function unknownTiles(
  scales: Stored,
  format: FormatName,
  shape: readonly number[],
  tiles: readonly Tile[],
): Fault {
  const has = `has scales of shape ${quote(scales.shape)} in ${quote(scales.name)}`;
  if (tiles.length === 0) return new Fault(`${has}, but no config.json beside it gives the size of their tiles`);
  return new Fault(`${has}, but its tiles of ${quote(tiles[0])} need ${quote(scaleShapeOf(format, shape, tiles[0]))}`);
}
