"""E(c, ε): a draw from class c's mixture of low-rank Gaussians, plus a learned residual."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from cdcgen_jax.models import layers
from cdcgen_jax.models.layers import Images, Labels


class Mixture(NamedTuple):
    """Component k of class c is N(means[c, k], factors[c, k]ᵀ·factors[c, k] + diag(scales[c, k])²)."""

    weights: Float[Any, "classes components"]
    means: Float[Any, "classes components dim"]
    factors: Float[Any, "classes components rank dim"]
    scales: Float[Any, "classes components dim"]


def draw_noise(mixture: Mixture, keys: PRNGKeyArray) -> Float[Array, "batch noise"]:
    """ε for each key: one value picks the component, the others move along its factors and its diagonal."""
    rank, dim = mixture.factors.shape[2:]
    return jax.vmap(lambda key: jax.random.normal(key, (1 + rank + dim,)))(keys)


def sample_mixture(mixture: Mixture, labels: Labels, noise: Array, temperature: Any) -> Array:
    """Flat latents. The temperature scales their distance from the component's mean."""
    weights, means, factors, scales = map(jnp.asarray, mixture)
    pick, along, across = jnp.split(noise, [1, 1 + factors.shape[2]], -1)
    bounds = jnp.cumsum(weights, -1)[labels]
    chosen = labels, jnp.argmax(jax.scipy.stats.norm.cdf(pick) * bounds[:, -1:] <= bounds, -1)
    # Factor by factor, XLA reads each where it lies instead of first copying them all.
    spread = sum(along[:, k, None] * factors[*chosen, k] for k in range(factors.shape[2]))
    return means[chosen] + temperature * (spread + across * scales[chosen])


class Residual(layers.Network):
    """What stage 2 learns: a correction to a latent, given its one-hot class. It starts at zero."""

    classes: int
    width: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, latents: Float[Array, "batch dim"], labels: Labels) -> Float[Array, "batch dim"]:
        # The condition is scaled to weigh as much as the latent's many values.
        condition = jax.nn.one_hot(labels, self.classes) * math.sqrt(latents.shape[1]) / 2
        x = nn.relu(layers.dense(jnp.concatenate([latents, condition], -1), self.width, self.dtype))
        x = nn.relu(layers.dense(x, self.width, self.dtype))
        return layers.dense(x, latents.shape[1], self.dtype, layers.ZERO).astype(latents.dtype)


def encode_condition(
    residual: Residual,
    params: PyTree,
    mixture: Mixture,
    labels: Labels,
    keys: PRNGKeyArray,
    shape: tuple[int, ...],
    temperature: Any = 1.0,
) -> Images:
    """z* = E(c, ε), with each ε drawn from its own key."""
    latents = sample_mixture(mixture, labels, draw_noise(mixture, keys), temperature)
    return (latents + residual.apply(params, latents, labels)).reshape(-1, *shape)
