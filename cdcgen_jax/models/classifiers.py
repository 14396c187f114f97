"""Image classifiers: the guide that training leans on, and the judge that evaluation trusts."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from cdcgen_jax.models import framing, layers
from cdcgen_jax.models.layers import Images, Logits

Features = Float[Array, "batch features"]
TONE_GAIN = 4.0


def standardise(images: Images) -> Images:
    """Each image with zero mean in each channel and about unit variance, whatever else is in its batch."""
    centred = images - images.mean((1, 2), keepdims=True)
    return centred / jnp.sqrt(jnp.mean(centred**2, (1, 2, 3), keepdims=True) + 1e-3)


def light_on_dark(centred: Images) -> Images:
    """Each channel signed so that its rarer extreme, usually the subject, is the light one."""
    return jnp.where((centred**3).sum((1, 2), keepdims=True) < 0, -centred, centred)


class Guide(layers.Network):
    """Strided convolutions on standardised images.

    What the augmentation may vary, the guide also takes out before it looks: framing, polarity and mean colour.
    """

    classes: int
    width: int
    reframes: bool
    ignores_polarity: bool
    ignores_tone: bool
    dtype: str = "float32"

    @property
    def features(self) -> int:
        return 4 * self.width

    @nn.compact
    def __call__(self, images: Images) -> tuple[Logits, Features]:
        x = standardise(framing.reframe(images) if self.reframes else images)
        x = light_on_dark(x) if self.ignores_polarity else x
        x = nn.relu(layers.conv(x, self.width, 4, 2 if max(x.shape[1:3]) > 8 else 1, self.dtype))
        while max(x.shape[1:3]) > 12:
            x = nn.relu(layers.conv(x, self.width, 3, 2, self.dtype))
        x = nn.relu(layers.conv(x, 2 * self.width, 3, 2, self.dtype))
        x = nn.relu(layers.conv(x, 2 * self.width, 3, 1, self.dtype))
        x = layers.dense(layers.flatten(x), self.features, self.dtype)
        if not self.ignores_tone:
            x += layers.dense(TONE_GAIN * (images.mean((1, 2)) - 0.5), self.features, self.dtype)
        features = nn.relu(nn.LayerNorm()(x))
        return layers.dense(features, self.classes, name=layers.HEAD), features


class Judge(layers.Network):
    """Convolutions and max pooling on plain pixels: not the guide's architecture."""

    classes: int

    @nn.compact
    def __call__(self, images: Images) -> tuple[Logits, Features]:
        x = layers.conv(2 * images - 1, 16, 5, -(-max(images.shape[1:3]) // 32))
        x = layers.conv(nn.relu(_max_pool(x)), 48, 3)
        features = nn.relu(layers.dense(layers.flatten(nn.relu(_max_pool(x))), 128))
        return layers.dense(features, self.classes, name=layers.HEAD), features


def _max_pool(x: Array) -> Array:
    """2×2 pooling by reshaping, whose gradient is far quicker on a CPU than that of `nn.max_pool`."""
    batch, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), mode="edge")
    return x.reshape(batch, -(-height // 2), 2, -(-width // 2), 2, channels).max((2, 4))
