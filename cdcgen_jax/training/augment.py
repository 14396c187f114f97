"""Random changes that should leave an image's class alone. Each has its setting in `AugmentConfig`."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, PRNGKeyArray

from cdcgen_jax.config import AugmentConfig
from cdcgen_jax.models.framing import background

Image = Float[Array, "height width channels"]
FIELD_GRID = 4
"""Smooth random fields are interpolated from a grid of this side."""
MILD_GEOMETRY = 0.6


def mild(config: AugmentConfig) -> AugmentConfig:
    """The changes that leave an image in its own domain: some of the geometry, and the weight of strokes."""
    geometry = ("zoom", "rotation", "shear", "shift", "elastic")
    smaller = {name: MILD_GEOMETRY * getattr(config, name) for name in geometry}
    return dataclasses.replace(config, **smaller, polarity=0, colour=0, blur=0, outline=0, clutter=0)


def augment(config: AugmentConfig, keys: PRNGKeyArray, images: Array, often: Any = 1.0) -> Array:
    """Each image in [0, 1] changed by its own key. `often` scales the chance of the drastic changes."""
    return jax.vmap(lambda key, image: _augment_one(config, key, image, often))(keys, images)


def _augment_one(config: AugmentConfig, key: PRNGKeyArray, image: Image, often: Any) -> Image:
    # One draw for everything: each call of the generator is a loop of its own.
    draws = 2 * jax.random.uniform(key, (18 + FIELD_GRID**2 * (2 + image.shape[-1]),)) - 1
    geometry, curve, softness, gains, light, chances, grids = jnp.split(draws, [6, 7, 8, 11, 13, 18])
    grids = grids.reshape(-1, FIELD_GRID, FIELD_GRID)

    def sometimes(index: int, chance: float, changed: Image) -> Image:
        return jnp.where((chances[index] + 1) / 2 < often * chance, changed, image) if chance else image

    image = _warp(config, geometry, _fields(grids[:2], image), image)
    image = _bend_intensity(config.intensity * curve, image)
    smooth, edges = _smooth_and_edges(image)
    image = sometimes(0, config.blur, image + (0.5 + softness) * (smooth - image))
    image = sometimes(1, config.outline, edges)
    if image.shape[-1] == 3:
        image = sometimes(2, config.colour, _recolour(gains, image))
    image = sometimes(
        3, config.clutter, _clutter(light, jnp.moveaxis(_fields(grids[2:], image), 0, -1), image)
    )
    return sometimes(4, config.polarity, 1 - image)


def _fields(grids: Array, image: Image) -> Float[Array, "fields height width"]:
    """Grids of values in [−1, 1], interpolated to the image's size."""
    rows, columns = (
        np.maximum(1 - np.abs(np.linspace(0, FIELD_GRID - 1, size)[:, None] - np.arange(FIELD_GRID)), 0)
        for size in image.shape[:2]
    )
    return jnp.tensordot(grids, np.einsum("hi,wj->ijhw", rows, columns).astype(np.float32), 2)


def _warp(config: AugmentConfig, draws: Array, ripples: Array, image: Image) -> Image:
    """Zoom, aspect, rotation, shear, shift and elastic bending, filling in with the background."""
    height, width, _ = image.shape
    zoom = jnp.exp(config.zoom * (draws[0] + draws[1] * jnp.array([0.4, -0.4])))
    angle = jnp.deg2rad(config.rotation) * draws[2]
    y = zoom[0] * (jnp.arange(height)[:, None] - (height - 1) / 2)
    x = zoom[1] * (jnp.arange(width)[None, :] - (width - 1) / 2) + config.shear * draws[3] * y
    down, across = config.shift * draws[4:, None, None] + config.elastic * ripples
    rows = jnp.cos(angle) * y - jnp.sin(angle) * x + (height - 1) / 2 + height * down
    columns = jnp.sin(angle) * y + jnp.cos(angle) * x + (width - 1) / 2 + width * across
    sample = jax.vmap(lambda plane: map_coordinates(plane, [rows, columns], order=1), -1, -1)
    return sample(image - background(image)) + background(image)


def _bend_intensity(amount: Array, image: Image) -> Image:
    """A gamma-like curve through 0 and 1, which makes strokes thicker or thinner."""
    gain = jnp.exp(1.5 * amount)
    image = jnp.clip(image, 0, 1)
    return gain * image / (1 + (gain - 1) * image)


def _smooth_and_edges(image: Image) -> tuple[Image, Image]:
    padded = jnp.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge")
    up, down, left, right = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    smooth = (up + down + left + right + image) / 5
    edges = jnp.abs(up - image) + jnp.abs(down - image) + jnp.abs(left - image) + jnp.abs(right - image)
    return smooth, jnp.minimum(edges / 1.5, 1)


def _recolour(draws: Array, image: Image) -> Image:
    """Each channel's contrast scaled, and perhaps reversed."""
    return 0.5 + (image - 0.5) * jnp.clip(2 * draws + 0.5, -1, 1)


def _clutter(draws: Array, fields: Image, image: Image) -> Image:
    """The image's distance from a smooth random field: uneven light, and contrast that varies by place."""
    tinted = 0.7 * fields[..., :1] + 0.3 * fields
    return jnp.abs(image - jnp.clip((draws[0] + 1) / 4 + 0.4 * (draws[1] + 1) * tinted, 0, 1))
