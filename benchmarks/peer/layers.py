"""`torch.nn` layers that take their sizes and values from Flax parameters."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Weights = dict[str, Any]


def tensor(array: Any) -> Tensor:
    return torch.from_numpy(np.array(array, np.float32, order="C"))


def numbered(params: Weights, kind: str) -> list[Weights]:
    """The layers that Flax named `kind`_0, `kind`_1 and so on."""
    return [params[f"{kind}_{i}"] for i in range(sum(name.startswith(f"{kind}_") for name in params))]


def linear(params: Weights) -> nn.Linear:
    layer = nn.Linear(*params["kernel"].shape)
    layer.load_state_dict({"weight": tensor(params["kernel"].T), "bias": tensor(params["bias"])})
    return layer


def layer_norm(params: Weights) -> nn.LayerNorm:
    layer = nn.LayerNorm(len(params["scale"]), eps=1e-6)
    layer.load_state_dict({"weight": tensor(params["scale"]), "bias": tensor(params["bias"])})
    return layer


class Conv(nn.Module):
    """A convolution with "SAME" padding. Only uneven padding costs a copy."""

    def __init__(self, params: Weights, stride: int = 1) -> None:
        super().__init__()
        weight = tensor(params["kernel"]).permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        self.weight, self.bias, self.stride = (
            nn.Parameter(weight),
            nn.Parameter(tensor(params["bias"])),
            stride,
        )

    def forward(self, x: Tensor) -> Tensor:
        down, across = (self.weight.shape[-1] - 1 - (size - 1) % self.stride for size in x.shape[1:3])
        padding = down // 2, across // 2
        if down % 2 or across % 2:
            x = functional.pad(x, (0, 0, 0, across % 2, 0, down % 2))
        y = functional.conv2d(x.permute(0, 3, 1, 2), self.weight, self.bias, self.stride, padding)
        return y.permute(0, 2, 3, 1)


def activated(layers: list[nn.Module], activation: Callable[[], nn.Module] = nn.ReLU) -> list[nn.Module]:
    return [module for layer in layers for module in (layer, activation())]


def compiled_if(wanted: bool, function: Callable[..., Any], device: str) -> Callable[..., Any]:
    """On a GPU, compiling includes CUDA graphs."""
    mode = "reduce-overhead" if device == "cuda" else None
    return torch.compile(function, mode=mode, dynamic=False, fullgraph=True) if wanted else function


def match_arithmetic() -> None:
    """As in JAX: denormal numbers are flushed, float32 is not rounded, and convolutions are autotuned."""
    torch.set_flush_denormal(True)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
