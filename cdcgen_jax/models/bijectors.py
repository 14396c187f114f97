"""The distrax bijectors that a flow is made of. Each acts on the last three axes: height, width, channels."""

import functools
import math
from collections.abc import Callable
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

LEVELS = 256
MARGIN = 0.05
END_WIDTH = 0.5


def dequantise(images: Any, noise: Any = 0.5) -> Any:
    """x = (byte + u) / 256, for u in [0, 1): by default the middle of the byte's bin."""
    return (images.astype("float32") + noise) / LEVELS


def quantise(pixels: Any) -> Any:
    """The bytes whose bins hold `pixels`."""
    return (pixels * LEVELS).clip(0, LEVELS - 1).astype("uint8")


class Logit(distrax.Bijector):
    """y = logit(α + (1 − 2α)·x) / 2, except that the darkest and lightest bins are stretched to a fixed width.

    Many images are mostly pure black or white. Wide end bins let a flow hit those values exactly, which keeps
    backgrounds clean. Their slope continues beyond [0, 1], so every real number has an exact inverse.
    """

    def __init__(self) -> None:
        super().__init__(event_ndims_in=3)

    def forward_and_log_det(self, x: Any) -> tuple[Array, Array]:
        inner = jnp.clip(x, 1 / LEVELS, 1 - 1 / LEVELS)
        p = MARGIN + (1 - 2 * MARGIN) * inner
        return jnp.log(p / (1 - p)) / 2 + END_WIDTH * LEVELS * (x - inner), self._log_det(p, x == inner)

    def inverse_and_log_det(self, y: Any) -> tuple[Array, Array]:
        lowest = MARGIN + (1 - 2 * MARGIN) / LEVELS
        edge = math.log((1 - lowest) / lowest) / 2
        inner = jnp.clip(y, -edge, edge)
        p = jax.nn.sigmoid(2 * inner)
        x = (p - MARGIN) / (1 - 2 * MARGIN) + (y - inner) / (END_WIDTH * LEVELS)
        return x, -self._log_det(p, y == inner)

    @staticmethod
    def _log_det(p: Array, inside: Array) -> Array:
        slope = jnp.where(inside, (0.5 - MARGIN) / (p * (1 - p)), END_WIDTH * LEVELS)
        return jnp.log(slope).sum((-3, -2, -1))


class Zoom(distrax.Bijector):
    """Magnifies rows and columns about the centre by exp(amounts): an orthogonal map, then a gain.

    Subjects often fill more of the frame in one domain, and couplings cannot move a stroke, only repaint it.
    `background` is the level that stays as it is.
    """

    def __init__(self, amounts: Array, background: Array) -> None:
        super().__init__(event_ndims_in=3)
        self._amounts, self._background = amounts, background

    def forward_and_log_det(self, x: Any) -> tuple[Array, Array]:
        return self._zoom(x, self._amounts)

    def inverse_and_log_det(self, y: Any) -> tuple[Array, Array]:
        return self._zoom(y, -self._amounts)

    def _zoom(self, x: Array, amounts: Array) -> tuple[Array, Array]:
        matrices = []
        for size, amount in zip(x.shape[-3:-1], amounts, strict=True):
            frequencies, modes = _dilation_modes(size)
            turned = modes * jnp.exp(1j * amount * frequencies)
            matrices.append(jnp.matmul(turned, modes.conj().T, precision="highest").real)
        zoomed = jnp.einsum("ih,jw,...hwc->...ijc", *matrices, x - self._background, precision="highest")
        log_gain = amounts.sum() / 2
        log_det = jnp.full(x.shape[:-3], log_gain * math.prod(x.shape[-3:]))
        return jnp.exp(log_gain) * zoomed + self._background, log_det


@functools.cache
def _dilation_modes(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigensystem of G = −t·d/dt on `size` samples, made antisymmetric.

    exp(θG) magnifies by exp(θ), and being orthogonal it folds what leaves the frame into fine detail.
    """
    t, waves = np.arange(size) + 0.5, np.pi * np.arange(size) / size
    derivative = -waves * np.sin(np.outer(t, waves)) @ np.linalg.inv(np.cos(np.outer(t, waves)))
    generator = (size / 2 - t)[:, None] * derivative
    return np.linalg.eigh(-0.5j * (generator - generator.T))


class Rearranged(distrax.Bijector):
    """`inner`, applied to the values as `arrange` lays them out; `restore` puts them back."""

    def __init__(self, inner: distrax.Bijector, arrange: Callable[[Any], Any], restore: Callable[[Any], Any]):
        super().__init__(event_ndims_in=3)
        self._inner, self._arrange, self._restore = inner, arrange, restore

    def forward_and_log_det(self, x: Any) -> tuple[Any, Any]:
        y, log_det = self._inner.forward_and_log_det(self._arrange(x))
        return self._restore(y), log_det

    def inverse_and_log_det(self, y: Any) -> tuple[Any, Any]:
        x, log_det = self._inner.inverse_and_log_det(self._arrange(y))
        return self._restore(x), log_det


def squeezed(inner: distrax.Bijector, side: int) -> Rearranged:
    """`inner` on a coarser grid whose cells each hold a `side`×`side` block in their channels.

    The four quarters of the channels are the pixels at (even, even), (even, odd), (odd, even) and (odd, odd).
    """
    half = side // 2

    def arrange(x: Array) -> Array:
        *batch, height, width, channels = x.shape
        blocks = x.reshape(*batch, height // side, half, 2, width // side, half, 2, channels)
        cells = jnp.einsum("...haiwbjc->...hwijabc", blocks)
        return cells.reshape(*batch, height // side, width // side, side * side * channels)

    def restore(x: Array) -> Array:
        *batch, rows, columns, values = x.shape
        cells = x.reshape(*batch, rows, columns, 2, 2, half, half, values // side**2)
        blocks = jnp.einsum("...hwijabc->...haiwbjc", cells)
        return blocks.reshape(*batch, rows * side, columns * side, values // side**2)

    return Rearranged(inner, arrange, restore)


def flattened(inner: distrax.Bijector, shape: tuple[int, int, int]) -> Rearranged:
    """`inner` on a single cell that holds all the values of `shape`, channel by channel."""
    height, width, channels = shape
    return Rearranged(
        inner,
        lambda x: jnp.moveaxis(x, -1, -3).reshape(*x.shape[:-3], 1, 1, math.prod(shape)),
        lambda x: jnp.moveaxis(x.reshape(*x.shape[:-3], channels, height, width), -3, -1),
    )


def reordered(inner: distrax.Bijector, order: tuple[int, ...]) -> Rearranged:
    """`inner` with the four quarters of the channels in `order`."""

    def take(picks: Any) -> Callable[[Array], Array]:
        def arrange(x: Array) -> Array:
            quarters = jnp.split(x, 4, -1)
            return jnp.concatenate([quarters[pick] for pick in picks], -1)

        return arrange

    return Rearranged(inner, take(order), take([order.index(quarter) for quarter in range(4)]))


def staggered(inner: distrax.Bijector) -> Rearranged:
    """`inner` with green and blue shifted by a pixel, so that couplings predict one colour from another."""

    def shift(by: int) -> Callable[[Array], Array]:
        return lambda x: jnp.stack([x[..., 0], jnp.roll(x[..., 1], by, -1), jnp.roll(x[..., 2], by, -2)], -1)

    return Rearranged(inner, shift(1), shift(-1))


def in_turn(bijectors: list[distrax.Bijector]) -> distrax.Bijector:
    """The bijectors applied first to last."""
    return distrax.Chain(bijectors[::-1])
