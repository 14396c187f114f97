"""The bijectors that keep one half of the channels and change the other."""

from collections.abc import Callable
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

MAX_LOG_SCALE = 1.5


@jax.custom_jvp
def _stored(x: Array) -> Array:
    """The same values, read through a broadcast so that XLA computes them in a loop of their own.

    On a CPU it would otherwise fuse them with a reordering, and lose vector instructions. JAX 0.10 drops an
    `optimization_barrier` before it fuses.
    """
    first, second = jnp.split(x[..., None, :], 2, -1)
    return jnp.where(np.array([[True], [False]]), first, second).reshape(x.shape)


_stored.defjvps(lambda tangent, *_: tangent)


class Affine(distrax.Bijector):
    """y = x·exp(s) + t, value by value, from a conditioner's t and its s before that is bounded."""

    def __init__(self, outputs: Array) -> None:
        super().__init__(event_ndims_in=0)
        self._shift, raw_scale = jnp.split(outputs, 2, -1)
        self._log_scale = MAX_LOG_SCALE * jnp.tanh(raw_scale / MAX_LOG_SCALE)

    def forward_and_log_det(self, x: Any) -> tuple[Array, Array]:
        return x * _stored(jnp.exp(self._log_scale)) + self._shift, self._log_scale

    def inverse_and_log_det(self, y: Any) -> tuple[Array, Array]:
        return (y - self._shift) * _stored(jnp.exp(-self._log_scale)), -self._log_scale


def coupling(conditioner: Callable[[Any], Any], channels: int) -> distrax.Bijector:
    """y₁ = x₁, y₂ = x₂·exp(s) + t on the halves of the channels, with s (bounded) and t from x₁."""
    return distrax.SplitCoupling(channels // 2, 3, conditioner, Affine)


def factor_out(inner: distrax.Bijector, channels: int) -> distrax.Bijector:
    """`inner` on the second half of the channels. The first half has reached the latent."""
    return distrax.SplitCoupling(channels // 2, 3, lambda _: None, lambda _: inner)
