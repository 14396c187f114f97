"""Where an image's subject lies, judged from its edges. Domains often frame the same subjects differently."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cdcgen_jax.models.layers import Images

STANDARD_SPREAD = 0.24
"""The spread that `reframe` aims at, as a share of the side. Edges all over the frame have 0.29."""


def background(images: Any) -> Any:
    """The mean of each image's corners."""
    height, width = images.shape[-3:-1]
    return images[..., :: height - 1, :: width - 1, :].mean((-3, -2), keepdims=True)


def _positions(size: int) -> Array:
    return (jnp.arange(size) + 0.5) / size - 0.5


def edge_moments(images: Images) -> tuple[Float[Array, "batch 2"], Float[Array, "batch 2"]]:
    """The centre and spread of each image's stronger edges, down and across, as shares of the side."""
    padded = jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
    down, across = padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]
    energy = (down**2 + across**2).mean(-1)
    energy = jax.nn.relu(energy - energy.mean((1, 2), keepdims=True) / 2) + 1e-6
    profiles = [energy.sum(axis) / energy.sum((1, 2))[:, None] for axis in (2, 1)]
    centre, square = (
        jnp.stack([(profile * _positions(profile.shape[1]) ** power).sum(1) for profile in profiles], -1)
        for power in (1, 2)
    )
    return centre, jnp.sqrt(square - centre**2 + 1e-4)


def _cubic(distance: Array) -> Array:
    """Keys' interpolation kernel, which blurs less than a linear one."""
    near = (1.25 * distance - 2.25) * distance**2 + 1
    far = -0.75 * (distance - 1) * (distance - 2) ** 2
    return jnp.where(distance < 1, near, jnp.where(distance < 2, far, 0))


def reframe(images: Images) -> Images:
    """Each image's subject centred and brought to a standard size, with its background at zero.

    A narrow subject is widened only half way, since its shape may tell its class.
    """
    centre, spread = edge_moments(jax.lax.stop_gradient(images))
    scale = jnp.clip(jnp.sqrt(spread * spread.max(-1, keepdims=True)) / STANDARD_SPREAD, 0.5, 1.2)

    def resampling(axis: int) -> Array:
        grid = _positions(images.shape[1 + axis])
        wanted = centre[:, axis, None] + scale[:, axis, None] * grid
        return _cubic(len(grid) * jnp.abs(wanted[:, :, None] - grid))

    return jnp.einsum("bih,bhwc,bjw->bijc", resampling(0), images - background(images), resampling(1))
