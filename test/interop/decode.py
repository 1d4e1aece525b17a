"""decode.py CHECKPOINT OUT: saves a checkpoint's tensors, as gguf-py or transformers decodes them, in binary32."""

import sys

import numpy
from safetensors.numpy import save_file


def by_gguf(path):
    import gguf

    tensors = {
        tensor.name: gguf.quants.dequantize(tensor.data, tensor.tensor_type) for tensor in gguf.GGUFReader(path).tensors
    }
    for name in [name for name in tensors if name.endswith(".scale")]:
        weight = name.removesuffix("scale") + "weight"
        tensors[weight] = tensors[weight] * tensors.pop(name).reshape([-1] + [1] * (tensors[weight].ndim - 1))
    return tensors


def by_transformers(path):
    import torch
    import transformers

    method = getattr(transformers.AutoConfig.from_pretrained(path), "quantization_config", {}).get("quant_method")
    unpacking = {
        "compressed-tensors": transformers.CompressedTensorsConfig,
        "fp8": transformers.FineGrainedFP8Config,
        "mxfp4": transformers.Mxfp4Config,
    }
    options = {"quantization_config": unpacking[method](dequantize=True)} if method else {}
    model = transformers.AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32, **options)
    return {name: tensor.float().numpy() for name, tensor in model.state_dict().items()}


source, out = sys.argv[1:]
tensors = by_gguf(source) if source.endswith(".gguf") else by_transformers(source)
save_file({name: numpy.array(values, numpy.float32, order="C") for name, values in tensors.items()}, out)
