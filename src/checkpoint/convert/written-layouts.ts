// The layouts that are written to safetensors.

import { FORMATS, type FormatName } from "../../index.ts";
import { declare } from "../containers/safetensors.ts";
import type { Declared } from "../containers/stored.ts";
import { CheckpointError, quote } from "../errors.ts";
import type { Json } from "../json.ts";
import { extentOf, isQuantized, type Logical } from "../layouts/logical.ts";
import { declareParts, descriptionKey, VERSION, VERSION_KEY } from "../layouts/narrowfloat.ts";
import { scaleShapeOf } from "../layouts/row-major.ts";
import { type Recipe, type Task, unevenRows } from "./target.ts";

/** A task whose recipe is a quantized format. */
export type Quantized = Task & { readonly recipe: Recipe };

export interface WrittenLayout {
  /** Undefined for all. */
  readonly formats?: readonly FormatName[];
  /** The one kind of block that all its FP8 tensors must have, unless the caller chooses another. */
  readonly block?: readonly [number, number];
  readonly tensorScaleDivides?: boolean;
  obstacle(source: Logical, recipe: Recipe): string | undefined;
  /** The elements, the scales, and any tensor scale. */
  declare(source: Logical, recipe: Recipe): Declared[];
  /** config.json's `quantization_config`. `plain` names the modules of matrices that are not quantized. */
  config(quantized: readonly Quantized[], plain: readonly string[]): Json;
  metadata?(quantized: readonly Quantized[]): Record<string, string>;
}

export const moduleOf = ({ name }: Logical): string => name.replace(/\.weight$/, "");
const notAWeight = ({ name }: Logical): string | undefined =>
  name.endsWith(".weight") ? undefined : 'its name does not end in ".weight"';
const packedShape = ({ shape }: Logical): number[] => [...shape.slice(0, -1), (shape.at(-1) as number) / 2];

/** What compressed-tensors calls a recipe: its `format` and its `weights`. */
function schemeOf({ format, block }: Recipe): [string, Json] {
  const common = { type: "float", num_bits: FORMATS[format].element.bits, symmetric: true, dynamic: false };
  const grouped = { ...common, strategy: "group", group_size: 32, scale_dtype: "torch.uint8" };
  if (format === "mxfp4") return ["mxfp4-pack-quantized", grouped];
  if (format === "mxfp8-e4m3") return ["mxfp8-quantized", grouped];
  if (format === "nvfp4")
    return [
      "nvfp4-pack-quantized",
      { ...common, strategy: "tensor_group", group_size: 16, scale_dtype: "torch.float8_e4m3fn" },
    ];
  if (typeof block === "object") return ["float-quantized", { ...common, strategy: "block", block_structure: block }];
  return ["float-quantized", { ...common, strategy: block === "tensor" ? "tensor" : "channel" }];
}

const compressedTensors: WrittenLayout = {
  formats: ["nvfp4", "mxfp4", "mxfp8-e4m3", "fp8-e4m3"],
  tensorScaleDivides: true,
  obstacle: (source, { format }) => notAWeight(source) ?? unevenRows(source, FORMATS[format].block ?? 1),
  declare(source, { format, block }) {
    const { name, shape } = source;
    const { element, scaling } = FORMATS[format];
    const scaleShape = block === "tensor" ? [extentOf(shape).count] : scaleShapeOf(format, shape, block);
    return [
      element.bits === 4 ? declare(`${name}_packed`, "U8", packedShape(source)) : declare(name, "F8_E4M3", shape),
      declare(`${name}_scale`, scaling === "f32" ? "F32" : scaling === "e4m3" ? "F8_E4M3" : "U8", scaleShape),
      ...(scaling === "e4m3" ? [declare(`${name}_global_scale`, "F32", [extentOf(shape).count])] : []),
    ];
  },
  config(quantized, plain) {
    const byScheme = new Map<string, string[]>();
    for (const { source, recipe } of quantized) {
      const key = JSON.stringify(schemeOf(recipe));
      const modules = byScheme.get(key) ?? [];
      byScheme.set(key, modules).get(key)?.push(moduleOf(source));
    }
    const groups = [...byScheme].map(([key, modules]) => {
      const [format, weights] = JSON.parse(key);
      const targets = byScheme.size > 1 ? modules : ["Linear", ...modules.filter((module) => /embed/.test(module))];
      return { format, targets, weights, input_activations: null, output_activations: null };
    });
    return {
      quant_method: "compressed-tensors",
      quantization_status: "compressed",
      format: new Set(groups.map(({ format }) => format)).size > 1 ? "mixed-precision" : groups[0].format,
      config_groups: Object.fromEntries(groups.map((group, index) => [`group_${index}`, group])),
      ignore: plain,
    };
  },
};

const deepseek: WrittenLayout = {
  formats: ["fp8-e4m3"],
  block: [128, 128],
  obstacle: notAWeight,
  declare: ({ name, shape }, { format, block }) => [
    declare(name, "F8_E4M3", shape),
    declare(`${name}_scale_inv`, "F32", scaleShapeOf(format, shape, block)),
  ],
  config: ([{ recipe }], plain) => ({
    quant_method: "fp8",
    fmt: "e4m3",
    activation_scheme: "dynamic",
    weight_block_size: recipe.block,
    modules_to_not_convert: plain,
  }),
};

/** In transformers' names or in OpenAI's. */
export const GPT_OSS_EXPERTS = /\.experts\.(gate_up|down)_proj$|\.mlp[12]_weight$/;

const gptOss: WrittenLayout = {
  formats: ["mxfp4"],
  obstacle: (source) =>
    GPT_OSS_EXPERTS.test(source.name) ? unevenRows(source, 32) : "it quantizes only gpt-oss's experts",
  declare({ name, shape }) {
    const scaleShape = scaleShapeOf("mxfp4", shape);
    const prefix = name.endsWith("_weight") ? `${name}.` : `${name}_`;
    return [declare(`${prefix}blocks`, "U8", [...scaleShape, 16]), declare(`${prefix}scales`, "U8", scaleShape)];
  },
  config(quantized, plain) {
    const expertsOf = (name: string): string => name.replace(/\.[^.]+$/, "");
    const kept = new Set(plain.filter((name) => GPT_OSS_EXPERTS.test(name)).map(expertsOf));
    const halved = quantized.find(({ source }) => kept.has(expertsOf(source.name)));
    if (halved)
      throw new CheckpointError(
        `the layout gpt-oss cannot keep just one matrix of ${quote(expertsOf(halved.source.name))}`,
      );
    const usual = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens", "lm_head"];
    return { quant_method: "mxfp4", modules_to_not_convert: [...usual, ...kept] };
  },
};

const narrowfloat: WrittenLayout = {
  obstacle: () => undefined,
  declare: ({ name, shape }, recipe) => declareParts(name, { ...recipe, shape }),
  config: () => ({ quant_method: "narrowfloat" }),
  metadata: (quantized) =>
    Object.fromEntries([
      [VERSION_KEY, VERSION],
      ...quantized.map(({ source: { name, shape }, recipe }) => [
        descriptionKey(name),
        JSON.stringify({ ...recipe, shape }),
      ]),
    ]),
};

export const WRITTEN_LAYOUTS = {
  "gpt-oss": gptOss,
  "compressed-tensors": compressedTensors,
  narrowfloat,
  deepseek,
} satisfies Record<string, WrittenLayout>;

export function isQuantizedTask(task: Task): task is Quantized {
  return task.recipe !== undefined && isQuantized(task.recipe.format);
}
