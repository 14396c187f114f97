"""What the networks share: array types, two layers and their initial weights."""

import math
from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from cdcgen_jax.models import convolutions

Images = Float[Array, "batch height width channels"]
"""Pixels in [0, 1]. Latents have the same shape."""
Labels = Int[Array, " batch"]
Logits = Float[Array, "batch classes"]

ZERO = "zero"
"""A layer of this name starts at zero, so that a coupling or a residual starts as the identity."""
HEAD = "head"
"""A layer whose name starts with this starts small."""


class Network(nn.Module):
    """A Linen module with parameters and no other state, so that `apply` returns just its output."""

    if TYPE_CHECKING:

        def apply(self, params: PyTree, *inputs: Any) -> Any: ...  # type: ignore[override]


def _precision(dtype: str) -> jax.lax.Precision | None:
    # Accelerators round float32 products by default, which would spoil the flows' inverses.
    return jax.lax.Precision.HIGHEST if dtype == "float32" else None


def dense(x: Array, width: int, dtype: str = "float32", name: str | None = None) -> Array:
    """A dense layer on the last axis, computed as one two-dimensional product."""
    layer = nn.Dense(width, dtype=dtype, precision=_precision(dtype), name=name)
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], width)


def conv(x: Array, width: int, kernel: int, stride: int = 1, dtype: str = "float32") -> Array:
    method = convolutions.quickest(x.shape[-1], kernel, stride, dtype)
    layer = nn.Conv(
        width, (kernel, kernel), stride, dtype=dtype, precision=_precision(dtype), conv_general_dilated=method
    )
    return layer(x)


def flatten(x: Array) -> Array:
    return x.reshape(x.shape[0], math.prod(x.shape[1:]))


def initialise(module: nn.Module, rng: np.random.Generator, *inputs: Any) -> PyTree:
    """He-normal weights for `module`, drawn by NumPy: nothing to compile, and alike on every device."""

    def draw(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        layer, kind = path[-2].key, path[-1].key
        if kind != "kernel" or layer == ZERO:
            return np.full(leaf.shape, kind == "scale", np.float32)
        gain = 0.25 if layer.startswith(HEAD) else 2.0
        return rng.standard_normal(leaf.shape, np.float32) * math.sqrt(gain / math.prod(leaf.shape[:-1]))

    return jax.tree.map_with_path(draw, jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs)))


def one_image(shape: tuple[int, ...]) -> np.ndarray:
    """A batch to trace a network with."""
    return np.zeros((1, *shape), np.float32)
