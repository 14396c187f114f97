"""The pure functions over NumPy arrays of any length, at the model's resolution, on all devices."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PyTree

from cdcgen_jax import devices
from cdcgen_jax.inference import functional
from cdcgen_jax.inference.classifier import Classifier
from cdcgen_jax.inference.functional import FLOW_OF, OTHER
from cdcgen_jax.models.bijectors import LEVELS, dequantise, quantise
from cdcgen_jax.models.flow import log_density
from cdcgen_jax.models.networks import Networks

_COPYING = threading.Lock()
"""Blocks start side by side, and each would otherwise copy the weights to the devices."""


class Bulk:
    """Networks with their weights. Images are bytes, or floats as `functional` takes them."""

    def __init__(self, networks: Networks, weights: PyTree) -> None:
        self.networks, self.weights = networks, weights
        self.block = devices.rows_per_call(math.prod(networks.shape))
        self._on_devices: PyTree = {}

    def _map(self, function: Callable[..., Any], names: list[str], *arrays: Any) -> Any:
        with _COPYING:
            for name in set(names) - set(self._on_devices):
                self._on_devices[name] = devices.replicate(self.weights[name])
        # Weights go by position, so that both domains share one compiled function.
        weights = [self._on_devices[name] for name in names]
        return devices.map_rows(function, self.networks, weights, self.block, *arrays)

    def _by_block(self, count: int, work: Callable[[slice], np.ndarray]) -> np.ndarray:
        """Each block goes through all of `work` at once, so that nothing but results piles up."""
        return np.concatenate(devices.side_by_side(work, devices.blocks(count, self.block)))

    def encode(self, images: np.ndarray, domain: str) -> np.ndarray:
        return self._map(_forward, [FLOW_OF[domain]], _pixels(images))[0]

    def decode(self, latents: np.ndarray, domain: str) -> np.ndarray:
        """Floats, neither clipped nor rounded."""
        return self._map(_inverse, [FLOW_OF[domain]], latents)

    def translate(self, images: np.ndarray, to: str) -> np.ndarray:
        return self._by_block(
            len(images), lambda rows: quantise(self.decode(self.encode(images[rows], OTHER[to]), to))
        )

    def cycle_error(self, images: np.ndarray) -> float:
        """The largest change, in grey levels, from source to target and back."""
        there = self.decode(self.encode(images, "source"), "target")
        back = self.decode(self.encode(there, "target"), "source")
        return float(np.abs(back - dequantise(images)).max() * LEVELS)

    def log_prob(self, images: np.ndarray, domain: str) -> np.ndarray:
        """The log-probability of each image's bytes in nats, estimated from one dequantisation.

        Every image gets the same fixed noise, so a score depends on nothing but the image.
        """
        noise = np.random.default_rng(0).random(self.networks.shape, np.float32)
        densities = self._by_block(
            len(images),
            lambda rows: self._map(_forward, [FLOW_OF[domain]], dequantise(images[rows], noise))[1],
        )
        return densities - np.float32(noise.size * math.log(LEVELS))

    def bits_per_dim(self, images: np.ndarray, domain: str) -> np.ndarray:
        return -self.log_prob(images, domain) / (math.prod(self.networks.shape) * math.log(2))

    def sample_latents(
        self, labels: np.ndarray, seed: int, temperature: float = 1.0, indices: np.ndarray | None = None
    ) -> np.ndarray:
        """`indices` are the samples' places in the whole output; by default they count from 0."""
        count = len(labels)
        places = np.arange(count) if indices is None else indices
        rows = labels.astype(np.int32), np.full(count, seed, np.uint32), places.astype(np.uint32)
        return self._map(_sample_latents, ["mixture", "E"], *rows, np.full(count, temperature, np.float32))

    def sample(
        self,
        labels: np.ndarray,
        domain: str,
        seed: int,
        temperature: float = 1.0,
        indices: np.ndarray | None = None,
    ) -> np.ndarray:
        """Bytes. The arguments are those of `sample_latents`."""
        places = np.arange(len(labels)) if indices is None else indices

        def block(rows: slice) -> np.ndarray:
            return quantise(
                self.decode(self.sample_latents(labels[rows], seed, temperature, places[rows]), domain)
            )

        return self._by_block(len(labels), block)

    @functools.cached_property
    def guide(self) -> Classifier:
        assert self.networks.guide
        return Classifier(self.networks.guide, self.weights["guide"])

    def latent_classes(self, images: np.ndarray, domain: str) -> np.ndarray:
        """q(c | F_d(x))."""
        return self._map(_latent_classes, ["C_q"], self.encode(images, domain))

    def probabilities(self, images: np.ndarray, domain: str) -> np.ndarray:
        """From the guide where there is one, and from q otherwise."""
        return self.guide(images)[0] if self.networks.guide else self.latent_classes(images, domain)

    def predict(self, images: np.ndarray, domain: str) -> tuple[np.ndarray, np.ndarray]:
        """Each image's likeliest class and its probability."""
        labels, confidence = np.empty(len(images), np.int32), np.empty(len(images), np.float32)
        for part in self.parts(len(images)):
            probabilities = self.probabilities(images[part], domain)
            labels[part], confidence[part] = probabilities.argmax(-1), probabilities.max(-1)
        return labels, confidence

    def parts(self, count: int) -> list[slice]:
        """Slices for working through `count` images in constant memory."""
        return devices.blocks(count, 16 * self.block)


def _pixels(images: np.ndarray) -> np.ndarray:
    return dequantise(images) if images.dtype == np.uint8 else images


def _forward(networks: Networks, weights: list[PyTree], pixels: Array) -> tuple[Array, Array]:
    latents, log_det = networks.flow.bijector(weights[0]).forward_and_log_det(pixels)
    return latents, log_density(latents, log_det)


def _inverse(networks: Networks, weights: list[PyTree], latents: Array) -> Array:
    return functional.decode(networks, {"F_s": weights[0]}, latents, "source")


def _sample_latents(
    networks: Networks, weights: list[PyTree], labels: Array, seeds: Array, indices: Array, temperature: Array
) -> Array:
    keys = functional.sample_keys(seeds[0], indices)
    return functional.sample_latents(
        networks, {"mixture": weights[0], "E": weights[1]}, labels, keys, temperature
    )


def _latent_classes(networks: Networks, weights: list[PyTree], latents: Array) -> Array:
    return jax.nn.softmax(functional.classify_latents(networks, {"C_q": weights[0]}, latents))
