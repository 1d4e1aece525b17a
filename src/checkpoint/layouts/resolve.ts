// From stored tensors to logical ones. Each is judged by its own type and companions, as files mix formats and skip
// lists can be wrong.

import type { Contents } from "../containers/gather.ts";
import type { Stored } from "../containers/stored.ts";
import { Fault, quote } from "../errors.ts";
import { isRecord, type Json } from "../json.ts";
import { bare, FLOAT_DTYPES } from "./bare.ts";
import { compressedTensors } from "./compressed-tensors.ts";
import { deepseek } from "./deepseek.ts";
import { gguf } from "./gguf.ts";
import { gptOss } from "./gpt-oss.ts";
import { type Claim, isQuantized, type Layout, type Logical, type Surroundings } from "./logical.ts";
import { mlx } from "./mlx.ts";
import { narrowfloat } from "./narrowfloat.ts";
import { weightScale } from "./weight-scale.ts";

const SAFETENSORS_LAYOUTS: readonly Layout[] = [narrowfloat, gptOss, compressedTensors, deepseek, weightScale, mlx];

/** Scales of activations and of the KV cache, which change no weight, and copies of scales in another order. */
const SKIPPED =
  /[._](input_scale|input_global_scale|scale_input|output_scale|[qkv]_scale|prob_output_scale|weight_scale_swizzled)$/;
/** What must belong to a weight, whose name is the rest, or that and ".weight". */
const COMPANION =
  /[._](weight_scale(_2|_inv)?|weight_global_scale|scale_weight|scales|weight_zero_point|weight_g_idx|weight_shape|pre_quant_scale|svdquant_lora_[ab]|qzeros)$|(?<=_proj)_scale_inv$/;
/** Names under which a type of 8 bits or fewer, or an integer, is never the values themselves. */
const WEIGHT = /(^|[._])(q?weight|blocks|(gate_up|down)_proj)$/;

export function quantizationOf(config: Json): Json {
  const found = config.quantization_config ?? config.text_config?.quantization_config;
  return isRecord(found) ? found : {};
}

/** Why none of the quantized weights under such a config can be taken as they are. */
function objectionTo({
  transform_config: transforms,
  sparsity_config: sparsity,
  global_quant_config: quark,
}: Json): string | undefined {
  const isSet = (value: unknown): boolean => isRecord(value) && Object.keys(value).length > 0;
  if (isSet(transforms)) return "is under a transform_config, which is not supported";
  if (isSet(sparsity)) return "is under a sparsity_config, which is not supported";
  return quark?.weight?.dtype === "mx" ? `is in Quark's "mx" packing, which is not supported` : undefined;
}

function decode(claim: Claim, layout: string): Logical {
  const stored = claim.stored.filter((part) => part !== undefined);
  const known = { name: claim.name, layout, stored };
  try {
    const { shape, codes } = claim.decode();
    return { ...known, shape, format: codes.format, codes };
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    return { ...known, shape: stored[0].shape, format: bare(stored[0]).format, fault: error.message };
  }
}

function unclaimed(tensor: Stored, isGguf: boolean): Logical {
  const logical = bare(tensor);
  const isCodes = !isGguf && WEIGHT.test(tensor.name) && ![...FLOAT_DTYPES, "F64"].includes(tensor.dtype);
  if (!isCodes || logical.fault) return logical;
  return {
    ...logical,
    fault: `is ${tensor.dtype} and is missing its scale, or is in an integer format, which is not supported`,
  };
}

/** In GGUF ".scale" is always a weight's. Elsewhere it may be a norm's parameter. */
function isCompanion({ name, dtype }: Stored, isGguf: boolean): boolean {
  return name.endsWith(".scale") ? isGguf || dtype === "F8_E8M0" : COMPANION.test(name);
}

function withFault(logical: Logical, fault: string): Logical {
  return { ...logical, fault: logical.fault ?? fault };
}

export function resolveTensors(
  { stored, metadata, gguf: ggufMetadata, absent }: Contents,
  config: Json,
): Map<string, Logical> {
  const isGguf = ggufMetadata !== undefined;
  const around: Surroundings = { stored, metadata, config, quantization: quantizationOf(config) };
  const objection = objectionTo(around.quantization);
  const claims = new Map<Stored, Logical>();
  for (const tensor of stored.values()) {
    for (const layout of isGguf ? [gguf] : SAFETENSORS_LAYOUTS) {
      const claim = claims.has(tensor) ? undefined : layout.claim(tensor, around);
      if (claim) claims.set(tensor, decode(claim, layout.name));
    }
  }
  const claimed = new Set([...claims.values()].flatMap((logical) => logical.stored));
  const left = new Set([...stored.values()].filter((tensor) => !claimed.has(tensor) && !SKIPPED.test(tensor.name)));

  const tensors = new Map<string, Logical>();
  const add = (logical: Logical): void => {
    const twin = tensors.get(logical.name);
    tensors.set(logical.name, twin ? withFault(twin, `is also stored as ${quote(logical.stored[0].name)}`) : logical);
  };
  for (const tensor of stored.values()) {
    const logical = claims.get(tensor);
    if (logical) add(objection && isQuantized(logical.format) ? withFault(logical, objection) : logical);
    else if (left.has(tensor) && !isCompanion(tensor, isGguf)) add(unclaimed(tensor, isGguf));
  }
  for (const tensor of [...left].filter((each) => isCompanion(each, isGguf))) {
    const stem = tensor.name.replace(COMPANION, "").replace(/\.scale$/, "");
    const owner = tensors.get(`${stem}.weight`) ?? tensors.get(stem) ?? tensors.get(`${stem}.qweight`);
    const unused = `has ${quote(tensor.name)}, which its format does not use`;
    if (owner) tensors.set(owner.name, { ...withFault(owner, unused), stored: [...owner.stored, tensor] });
    else add(withFault(bare(tensor), "is the scale of a weight that is not there"));
  }
  for (const [name, shard] of absent ?? []) {
    const fault = `is in ${quote(shard)}, which is not there`;
    if (!SKIPPED.test(name))
      tensors.set(name, { name, shape: [], format: "unknown", layout: "plain", stored: [], fault });
  }
  return tensors;
}
