"""The trained model as pure functions of `(networks, weights)`, for use under `jit`, `grad` and `vmap`.

Pixels are floats at the model's resolution: (byte + 0.5) / 256, which `dequantise` gives.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from cdcgen_jax.models import encoder
from cdcgen_jax.models.flow import log_density
from cdcgen_jax.models.layers import Images, Labels, Logits
from cdcgen_jax.models.networks import Networks

FLOW_OF = {"source": "F_s", "target": "F_t"}
OTHER = {"source": "target", "target": "source"}


def encode(networks: Networks, weights: PyTree, pixels: Images, domain: str) -> Images:
    """z = F_d(x)."""
    return networks.flow.bijector(weights[FLOW_OF[domain]]).forward(pixels)


def decode(networks: Networks, weights: PyTree, latents: Images, domain: str) -> Images:
    """x = F_d⁻¹(z), neither clipped nor rounded."""
    return networks.flow.bijector(weights[FLOW_OF[domain]]).inverse(latents)


def translate(networks: Networks, weights: PyTree, pixels: Images, to: str) -> Images:
    """F_d⁻¹(F_o(x)), where d is `to`."""
    return decode(networks, weights, encode(networks, weights, pixels, OTHER[to]), to)


def log_prob(networks: Networks, weights: PyTree, pixels: Images, domain: str) -> Array:
    """log p_d(x) in nats, as a density over pixels in [0, 1]."""
    return log_density(*networks.flow.bijector(weights[FLOW_OF[domain]]).forward_and_log_det(pixels))


def sample_keys(seed: Any, indices: Array) -> PRNGKeyArray:
    """A key for each sample that depends only on the seed and the sample's place in the output."""
    return jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed, impl="threefry2x32"), indices)


def sample_latents(
    networks: Networks, weights: PyTree, labels: Labels, keys: PRNGKeyArray, temperature: Any = 1.0
) -> Images:
    """z* = E(c, ε), with one key for each label."""
    mixture = encoder.Mixture(**weights["mixture"])
    return encoder.encode_condition(
        networks.residual,
        weights["E"],
        mixture,
        labels,
        keys,
        networks.shape,
        jnp.reshape(temperature, (-1, 1)),
    )


def sample(
    networks: Networks,
    weights: PyTree,
    labels: Labels,
    keys: PRNGKeyArray,
    domain: str,
    temperature: Any = 1.0,
) -> Images:
    """F_d⁻¹(E(c, ε))."""
    return decode(networks, weights, sample_latents(networks, weights, labels, keys, temperature), domain)


def classify_latents(networks: Networks, weights: PyTree, latents: Images) -> Logits:
    """The logits of q(c | z)."""
    return networks.critic_classifier.apply(weights["C_q"], latents)[1]
