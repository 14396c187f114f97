"""The adversaries: C_s and C_t on images, C_DAL on latents, and stage 2's critic-classifier."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cdcgen_jax.models import layers
from cdcgen_jax.models.layers import Images, Labels, Logits

Scores = Float[Array, " batch"]
"""Logits of "real", or for C_DAL of "source"."""


def _activate(x: Array) -> Array:
    return nn.leaky_relu(x, 0.2)


def _score(features: Array, labels: Labels, classes: int) -> Scores:
    """A shared output, plus one for the image's class where `classes` is not 0."""
    outputs = layers.dense(features, 1 + classes, name=layers.HEAD)
    return outputs[:, 0] + jnp.sum(outputs[:, 1:] * jax.nn.one_hot(labels, classes), -1)


def _latent_trunk(latents: Images, width: int, dtype: str) -> Array:
    x = _activate(layers.dense(layers.flatten(latents), width, dtype))
    return _activate(layers.dense(x, width, dtype))


class ImageCritic(layers.Network):
    """C_s or C_t: is this image real, or a translation?

    One that knows the class judges the whole image. One that does not gives a score for each patch, as in
    AlignFlow: if it saw whole shapes, the flows would answer by turning one class into another.
    """

    classes: int
    width: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, images: Images, labels: Labels) -> Scores:
        x = _activate(layers.conv(2 * images - 1, self.width, 4, 2, self.dtype))
        if not self.classes:
            x = _activate(layers.conv(x, 4 * self.width, 3, 2, self.dtype))
            return layers.dense(x, 1, name=layers.HEAD).reshape(-1)
        while max(x.shape[1:3]) > 4:
            x = _activate(layers.conv(x, 2 * self.width, 3, 2, self.dtype))
        x = _activate(layers.dense(layers.flatten(x), 4 * self.width, self.dtype))
        return _score(x, labels, self.classes)


class DomainClassifier(layers.Network):
    """C_DAL: did this latent come from the source?"""

    classes: int
    width: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, latents: Images, labels: Labels) -> Scores:
        return _score(_latent_trunk(latents, 4 * self.width, self.dtype), labels, self.classes)


class CriticClassifier(layers.Network):
    """C and q on one trunk: is this latent a real image's, and of which class?"""

    classes: int
    width: int
    dtype: str = "float32"

    @nn.compact
    def __call__(self, latents: Images, features: Array | None = None) -> tuple[Scores, Logits]:
        """`features`, the guide's view of the decoded latents, reach C alone."""
        trunk = _latent_trunk(latents, self.width, self.dtype)
        scores = layers.dense(trunk, 1, name=f"{layers.HEAD}_critic")[:, 0]
        if features is not None:
            hidden = _activate(layers.dense(features, self.width, self.dtype, "guide_view"))
            scores += layers.dense(hidden, 1, name=f"{layers.HEAD}_guide_view")[:, 0]
        return scores, layers.dense(trunk, self.classes, name=f"{layers.HEAD}_classifier")
