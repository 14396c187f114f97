"""A 3×3 convolution in half the multiplications: Winograd's F(4, 3) down the rows (Lavin and Gray, 2016)."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

TILE = 4
# The paper's Bᵀ, G and Aᵀ: interpolation at 0, ±1, ±2 and ∞.
FROM_INPUTS = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
FROM_TAPS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
TO_OUTPUTS = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


def _combine(matrix: np.ndarray, terms: Sequence[Array], axis: int = 0) -> Array:
    """matrix · terms along a new axis, spelt as sums, which XLA fuses with their neighbours."""
    rows = (
        [float(weight) * term for weight, term in zip(row, terms, strict=True) if weight] for row in matrix
    )
    return jnp.stack([functools.reduce(jnp.add, row) for row in rows], axis)


def convolve(
    x: Float[Array, "batch height width channels"],
    kernel: Float[Array, "3 3 channels outputs"],
    *_: Any,
    **__: Any,
) -> Float[Array, "batch height width outputs"]:
    """Y = Aᵀ[(G·g) ⊙ (Bᵀ·d)] for each four rows. It stands in for a convolution of stride 1 and zero padding."""
    batch, height, width, channels = x.shape
    tiles, points = -(-height // TILE), len(FROM_INPUTS)
    x = jnp.pad(x, ((0, 0), (1, TILE * (tiles + 1) - height - 1), (1, 1), (0, 0)))
    x = x.reshape(batch, tiles + 1, TILE, width + 2, channels)
    inputs = _combine(FROM_INPUTS, [x[:, i // TILE : i // TILE + tiles, i % TILE] for i in range(points)])
    patches = jnp.concatenate([inputs[..., j : j + width, :] for j in range(3)], -1)
    taps = _combine(FROM_TAPS, jnp.unstack(kernel.reshape(3, 3 * channels, -1)))
    products = jnp.matmul(patches.reshape(points, -1, 3 * channels), taps, precision="highest")
    products = products.reshape(points, batch, tiles, width, kernel.shape[-1])
    outputs = _combine(TO_OUTPUTS, jnp.unstack(products), 2)
    return outputs.reshape(batch, TILE * tiles, width, kernel.shape[-1])[:, :height]
