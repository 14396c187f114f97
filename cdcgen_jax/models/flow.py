"""F_d: a multi-scale coupling flow from pixels to a latent of the same shape."""

import functools
import math
from dataclasses import dataclass

import distrax
import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, PyTree

from cdcgen_jax.config import PATCH, FlowConfig
from cdcgen_jax.models import bijectors, layers
from cdcgen_jax.models.coupling import coupling, factor_out

Shape = tuple[int, int, int]

ORDERS = ((0, 3, 1, 2), (1, 2, 0, 3), (0, 1, 2, 3), (2, 3, 0, 1), (0, 2, 1, 3), (1, 3, 0, 2))
"""Successive couplings keep the first two quarters of these: a chequerboard, rows, then columns."""
REMATERIALISE_FROM = 128 * 128
"""From this many pixels, conditioners are recomputed in the backward pass instead of being stored."""


def log_density(latents: layers.Images, log_det: Array) -> Array:
    """log p(x) = log N(F(x)) + log|det ∂F/∂x|, for each image."""
    return log_det - (layers.flatten(latents) ** 2 + math.log(2 * math.pi)).sum(-1) / 2


class Conditioner(layers.Network):
    """Shift and log-scale of half a cell's values, from the other half there and in neighbouring cells."""

    width: int
    dtype: str

    @nn.compact
    def __call__(self, half: Array) -> Array:
        x = half.reshape(-1, *half.shape[-3:])
        if x.shape[1:3] == (1, 1):
            x = layers.dense(x, self.width, self.dtype)
        else:
            x = layers.conv(x, self.width, 3, 1, self.dtype)
        x = nn.relu(layers.dense(nn.relu(x), self.width, self.dtype))
        x = layers.dense(x, 2 * half.shape[-1], self.dtype, layers.ZERO)
        return x.reshape(*half.shape[:-1], x.shape[-1]).astype(half.dtype)


@dataclass(frozen=True)
class Flow:
    """The architecture. `bijector(params)` is the flow itself.

    Couplings work on cells of 4×4 pixels, so that their conditioners are wide matrix products. After each
    scale, half of the values leave for the latent and the grid is halved. Dense couplings mix what remains.
    """

    shape: Shape
    config: FlowConfig
    dtype: str = "float32"

    def scales(self) -> list[Shape]:
        """The grid and channels at each convolutional scale."""
        height, width, channels = self.shape
        scales = [(height // PATCH, width // PATCH, channels * PATCH**2)]
        while True:
            rows, columns, channels = scales[-1]
            if rows % 2 or columns % 2 or rows * columns <= 16:
                return scales
            scales.append((rows // 2, columns // 2, 2 * channels))

    def init(self, rng: np.random.Generator) -> PyTree:
        def scale(shape: Shape, width: int, count: int) -> PyTree:
            half = layers.one_image((*shape[:2], shape[2] // 2))
            return {
                str(i): layers.initialise(Conditioner(width, self.dtype), rng, half) for i in range(count)
            }

        top = (1, 1, math.prod(self.scales()[-1]) // 2)
        return {
            "zoom": {"amounts": np.zeros(2, np.float32), "background": np.zeros(self.shape[2], np.float32)},
            **{
                f"scale_{depth}": scale(shape, self.config.width, self.config.couplings)
                for depth, shape in enumerate(self.scales())
            },
            "dense": scale(top, self.config.dense_width, self.config.dense_couplings),
        }

    def bijector(self, params: PyTree) -> distrax.Bijector:
        scales = self.scales()
        top = (*scales[-1][:2], scales[-1][2] // 2)
        dense = self._couplings(params["dense"], self.config.dense_width, math.prod(top))
        inner = bijectors.flattened(bijectors.in_turn(dense), top)
        for depth, (_, _, channels) in reversed(list(enumerate(scales))):
            couplings = self._couplings(params[f"scale_{depth}"], self.config.width, channels)
            onward = bijectors.reordered(factor_out(inner, channels), ORDERS[0])
            inner = bijectors.squeezed(bijectors.in_turn([*couplings, onward]), 2 if depth else PATCH)
        if self.shape[2] == 3:
            inner = bijectors.staggered(inner)
        zoom = bijectors.Zoom(**jax.lax.stop_gradient(params["zoom"]))  # Set from the data, not trained.
        return bijectors.in_turn([bijectors.Logit(), zoom, inner])

    def _couplings(self, params: PyTree, width: int, channels: int) -> list[distrax.Bijector]:
        apply = _conditioner(width, self.dtype, math.prod(self.shape[:2]) >= REMATERIALISE_FROM)
        return [
            bijectors.reordered(
                coupling(functools.partial(apply, params[str(i)]), channels),
                ORDERS[i % len(ORDERS)],
            )
            for i in range(len(params))
        ]


@functools.cache
def _conditioner(width: int, dtype: str, rematerialise: bool) -> jax.stages.Wrapped:
    """One jitted function for all the couplings of a scale, so that it is traced only once."""
    apply = Conditioner(width, dtype).apply
    return jax.jit(jax.checkpoint(apply) if rematerialise else apply)
