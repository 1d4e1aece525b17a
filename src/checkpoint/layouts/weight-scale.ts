// P.weight with P.weight_scale, as ModelOpt and Quark write everything and compressed-tensors writes 8-bit weights.

import type { Block, FormatName } from "../../index.ts";
import { countOf, type Stored } from "../containers/stored.ts";
import { Fault, quote } from "../errors.ts";
import { FLOAT_DTYPES } from "./bare.ts";
import { extentOf, type Layout, type Surroundings } from "./logical.ts";
import {
  type Arrangement,
  expectPart,
  hasShape,
  rowMajor,
  scalarShapes,
  scaleShapeOf,
  unpackedShape,
} from "./row-major.ts";
import { elementOfFp8, tilesIn, unknownTiles } from "./tiles.ts";

const E8M0_DTYPES = ["U8", "F8_E8M0"];
const MODELOPT_TILE = [128, 128] as const;

function blockOf(scales: Stored, format: FormatName, shape: readonly number[], { quantization }: Surroundings): Block {
  const tiles = tilesIn(quantization);
  const [down, across] = scaleShapeOf(format, shape, MODELOPT_TILE);
  if (scales.shape.length === 4 && shape.length === 2) {
    expectPart(scales, scales.name, FLOAT_DTYPES, [down, 1, across, 1]);
    return MODELOPT_TILE;
  }
  const stated = tiles.find((tile) => hasShape(scales, scaleShapeOf(format, shape, tile)));
  if (stated) return stated;
  const rows = shape.slice(0, -1);
  if (hasShape(scales, rows) || hasShape(scales, [...rows, 1])) return "row";
  if (scalarShapes(shape).some((each) => hasShape(scales, each)) || (tiles.length === 0 && countOf(scales.shape) === 1))
    return "tensor";
  throw unknownTiles(scales, format, shape, tiles);
}

/** `elements` and `scales` have had their last two axes put right, if they were transposed. */
function arrange(elements: Stored, scales: Stored, around: Surroundings): Omit<Arrangement, "elements"> {
  const fp8 = elementOfFp8(elements);
  const shape = unpackedShape(elements, fp8 ? 1 : 2);
  const tensorScaleName = `${scales.name}_2`;
  const withBlocks = (format: FormatName, dtypes: string[]) => ({
    format,
    shape,
    scales: expectPart(scales, scales.name, dtypes, scaleShapeOf(format, shape)),
  });
  if (fp8 && E8M0_DTYPES.includes(scales.dtype)) return withBlocks(`mxfp8-${fp8}`, E8M0_DTYPES);
  if (fp8) {
    const format = `fp8-${fp8}` as const;
    return {
      format,
      shape,
      block: blockOf(expectPart(scales, scales.name, FLOAT_DTYPES), format, shape, around),
      scales,
    };
  }
  if (FLOAT_DTYPES.includes(scales.dtype) || elements.dtype !== "U8")
    throw new Fault(
      `is ${elements.dtype} with ${scales.dtype} scales. Integer formats and the FNUZ ones are not supported`,
    );
  if (scales.dtype !== "F8_E4M3" && !around.stored.has(tensorScaleName)) return withBlocks("mxfp4", E8M0_DTYPES);
  const tensorScale = expectPart(
    around.stored.get(tensorScaleName),
    tensorScaleName,
    FLOAT_DTYPES,
    ...scalarShapes(shape),
  );
  if (scales.shape.length === 1 && extentOf(shape).rows > 1)
    throw new Fault(`has flat scales in ${quote(scales.name)}, which may be swizzled. See unswizzleScales`);
  return { ...withBlocks("nvfp4", ["F8_E4M3"]), tensorScale };
}

function turned(stored: Stored): Stored {
  const { shape } = stored;
  return shape.length === 3 ? { ...stored, shape: [shape[0], shape[2], shape[1]] } : stored;
}

export const weightScale: Layout = {
  name: "weight_scale",
  claim(elements, around) {
    const { name, dtype } = elements;
    // ModelOpt's fused experts have no ".weight", and are [E, K, N].
    const isTransposed = !name.endsWith(".weight");
    const scalesName = isTransposed ? `${name}_weight_scale` : `${name}_scale`;
    // Files of image models have this spelling.
    const scales =
      around.stored.get(scalesName) ??
      (isTransposed ? undefined : around.stored.get(name.replace(/weight$/, "scale_weight")));
    if (!scales || FLOAT_DTYPES.includes(dtype)) return undefined;
    return {
      name,
      stored: [elements, scales, elementOfFp8(elements) ? undefined : around.stored.get(`${scales.name}_2`)],
      decode() {
        if (isTransposed && elements.shape.length !== 3)
          throw new Fault(`has ${quote(scalesName)}, but is not a stack of experts`);
        const found = isTransposed
          ? arrange(turned(elements), turned(scales), around)
          : arrange(elements, scales, around);
        return { shape: found.shape, codes: rowMajor({ ...found, elements, isTransposed }) };
      },
    };
  },
};
