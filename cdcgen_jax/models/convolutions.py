"""Stand-ins for `lax.conv_general_dilated` with "SAME" padding, which a CPU runs faster."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Grid = Float[Array, "batch height width channels"]
Kernel = Float[Array, "rows columns channels outputs"]

TILE = 4
# Winograd's Bᵀ, G and Aᵀ: interpolation at 0, ±1, ±2 and ∞.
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


@jax.custom_jvp
def _to_outputs(products: Sequence[Array]) -> Array:
    """`_combine` of the widest arrays, spelt by broadcasting, which runs quicker but has a slow gradient."""
    columns = TO_OUTPUTS.T[:, :, None, None].astype(np.float32)
    return functools.reduce(jnp.add, (c * p[:, :, None] for c, p in zip(columns, products, strict=True)))


_to_outputs.defjvps(lambda tangents, *_: _combine(TO_OUTPUTS, tangents, 2))


def _windows(x: Array, axis: int, size: int, stride: int) -> list[Array]:
    """What each of `size` taps reads of a padded `x` along `axis`. Strided slices would have slow gradients."""
    count, groups = (x.shape[axis] - size) // stride + 1, -(-x.shape[axis] // stride)
    x = jnp.pad(x, [(0, -n % stride if i == axis else 0) for i, n in enumerate(x.shape)])
    x = x.reshape(*x.shape[:axis], groups, stride, *x.shape[axis + 1 :])
    return [x[*[slice(None)] * axis, i // stride : i // stride + count, i % stride] for i in range(size)]


def by_patches(x: Grid, kernel: Kernel, strides: Sequence[int], *_: Any, **__: Any) -> Grid:
    """One product of the kernel with every patch, copied out."""
    x = jnp.pad(
        x, [(0, 0), *jax.lax.padtype_to_pads(x.shape[1:3], kernel.shape[:2], strides, "SAME"), (0, 0)]
    )
    for axis in (2, 1):
        x = jnp.concatenate(_windows(x, axis, kernel.shape[axis - 1], strides[axis - 1]), -1)
    product = jnp.matmul(x.reshape(-1, x.shape[-1]), kernel.reshape(x.shape[-1], -1), precision="highest")
    return product.reshape(*x.shape[:-1], kernel.shape[-1])


def winograd(x: Grid, kernel: Kernel, *_: Any, **__: Any) -> Grid:
    """Y = Aᵀ[(G·g) ⊙ (Bᵀ·d)] for each four rows: a 3×3 kernel at stride 1 in half the multiplications.

    This is F(4, 3) of Lavin and Gray (2016), along one axis.
    """
    (height, width, channels), points = x.shape[1:], len(FROM_INPUTS)
    x = jnp.pad(x, ((0, 0), (1, 1 + -height % TILE), (0, 0), (0, 0)))
    inputs = jnp.pad(_combine(FROM_INPUTS, _windows(x, 1, points, TILE)), [(0, 0)] * 3 + [(1, 1), (0, 0)])
    patches = jnp.concatenate([inputs[..., tap : tap + width, :] for tap in range(3)], -1)
    taps = _combine(FROM_TAPS, jnp.unstack(kernel.reshape(3, 3 * channels, -1)))
    products = jnp.matmul(patches.reshape(points, -1, 3 * channels), taps, precision="highest")
    outputs = _to_outputs(jnp.unstack(products.reshape(*patches.shape[:-1], kernel.shape[-1])))
    return jax.lax.collapse(outputs, 1, 3)[:, :height]


def quickest(channels: int, size: int, stride: int, dtype: str) -> Callable[..., Grid]:
    """Accelerators' libraries choose their own method. XLA's for the CPU is slowest on few channels."""
    if jax.default_backend() == "cpu" and dtype == "float32":
        if channels <= 3:
            return by_patches
        if (size, stride) == (3, 1):
            return winograd
    return jax.lax.conv_general_dilated
