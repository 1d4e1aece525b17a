"""A linear layer's three products in hybrid FP8, by PyTorch's casts. The arguments are two safetensors files, in and out."""

import sys

import torch
from safetensors.torch import load_file, save_file


def rounded(values, dtype):
    scale = values.abs().max() / torch.finfo(dtype).max
    return (values / scale).to(dtype).double() * scale.double()


tensors = load_file(sys.argv[1])
x = rounded(tensors["input"], torch.float8_e4m3fn).requires_grad_()
w = rounded(tensors["weights"], torch.float8_e4m3fn).requires_grad_()
y = torch.nn.functional.linear(x, w)
y.backward(rounded(tensors["outputGradient"], torch.float8_e5m2))
results = {"output": y.detach(), "inputGradient": x.grad, "weightGradient": w.grad}
save_file({name: values.float().contiguous() for name, values in results.items()}, sys.argv[2])
