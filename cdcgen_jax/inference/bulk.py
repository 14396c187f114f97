"""The pure functions over NumPy arrays of any length, at the model's resolution, on all devices."""

import functools
import math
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
from cdcgen_jax.models.networks import Networks


class Bulk:
    """Networks with their weights. Images are bytes, or floats as `functional` takes them."""

    def __init__(self, networks: Networks, weights: PyTree) -> None:
        self.networks, self.weights = networks, weights
        self.block = devices.rows_per_call(math.prod(networks.shape))
        self._on_devices: PyTree = {}

    def _compiled(self, function: Callable[..., Any], *names: str) -> Callable[..., Any]:
        """`function` of one block. Weights go by position, so that both domains share its compiled code."""
        for name in set(names) - set(self._on_devices):
            self._on_devices[name] = devices.replicate(self.weights[name])
        weights = [self._on_devices[name] for name in names]
        return functools.partial(devices.compile_rows(function), self.networks, weights)

    def _encoder(self, domain: str) -> Callable[[np.ndarray], Array]:
        forward = self._compiled(_forward, FLOW_OF[domain])
        return lambda images: forward(dequantise(images) if images.dtype == np.uint8 else images)

    def encode(self, images: np.ndarray, domain: str) -> np.ndarray:
        return devices.map_rows(self._encoder(domain), self.block, images)

    def decode(self, latents: np.ndarray, domain: str) -> np.ndarray:
        """Floats, neither clipped nor rounded."""
        inverse = self._compiled(_inverse, FLOW_OF[domain])
        return devices.map_rows(lambda block: inverse(block)["floats"], self.block, latents)

    def _images(self, latents_of: Callable[..., Array], domain: str, *arrays: np.ndarray) -> np.ndarray:
        """The bytes that `latents_of` a block decode to. The latents stay on the devices."""
        inverse = self._compiled(_inverse, FLOW_OF[domain])
        return devices.map_rows(lambda *rows: inverse(latents_of(*rows))["bytes"], self.block, *arrays)

    def decode_bytes(self, latents: np.ndarray, domain: str) -> np.ndarray:
        return self._images(lambda block: block, domain, latents)

    def translate(self, images: np.ndarray, to: str) -> np.ndarray:
        return self._images(self._encoder(OTHER[to]), to, images)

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
        density = self._compiled(_log_prob, FLOW_OF[domain])
        densities = devices.map_rows(lambda block: density(dequantise(block, noise)), self.block, images)
        return densities - np.float32(noise.size * math.log(LEVELS))

    def bits_per_dim(self, images: np.ndarray, domain: str) -> np.ndarray:
        return -self.log_prob(images, domain) / (math.prod(self.networks.shape) * math.log(2))

    def sample_latents(self, labels: np.ndarray, seed: int, temperature: float = 1.0) -> np.ndarray:
        draw = self._compiled(_sample_latents, "mixture", "E")
        return devices.map_rows(draw, self.block, *_requests(labels, seed, temperature, None))

    def sample(
        self,
        labels: np.ndarray,
        domain: str,
        seed: int,
        temperature: float = 1.0,
        indices: np.ndarray | None = None,
    ) -> np.ndarray:
        """Bytes. `indices` are the samples' places in the whole output; by default they count from 0."""
        draw = self._compiled(_sample_latents, "mixture", "E")
        return self._images(draw, domain, *_requests(labels, seed, temperature, indices))

    @functools.cached_property
    def guide(self) -> Classifier:
        assert self.networks.guide
        return Classifier(self.networks.guide, self.weights["guide"])

    def latent_classes(self, images: np.ndarray, domain: str) -> np.ndarray:
        """q(c | F_d(x))."""
        encode, classify = self._encoder(domain), self._compiled(_latent_classes, "C_q")
        return devices.map_rows(lambda block: classify(encode(block)), self.block, images)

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


def _requests(
    labels: np.ndarray, seed: int, temperature: float, indices: np.ndarray | None
) -> list[np.ndarray]:
    """The rows that `_sample_latents` takes."""
    count = len(labels)
    places = np.arange(count) if indices is None else indices
    seeds, temperatures = np.full(count, seed, np.uint32), np.full(count, temperature, np.float32)
    return [labels.astype(np.int32), seeds, places.astype(np.uint32), temperatures]


def _forward(networks: Networks, weights: list[PyTree], pixels: Array) -> Array:
    return functional.encode(networks, {"F_s": weights[0]}, pixels, "source")


def _log_prob(networks: Networks, weights: list[PyTree], pixels: Array) -> Array:
    return functional.log_prob(networks, {"F_s": weights[0]}, pixels, "source")


def _inverse(networks: Networks, weights: list[PyTree], latents: Array) -> dict[str, Array]:
    pixels = functional.decode(networks, {"F_s": weights[0]}, latents, "source")
    return {"floats": pixels, "bytes": quantise(pixels)}


def _sample_latents(
    networks: Networks, weights: list[PyTree], labels: Array, seeds: Array, indices: Array, temperature: Array
) -> Array:
    keys = functional.sample_keys(seeds[0], indices)
    return functional.sample_latents(
        networks, {"mixture": weights[0], "E": weights[1]}, labels, keys, temperature
    )


def _latent_classes(networks: Networks, weights: list[PyTree], latents: Array) -> Array:
    return jax.nn.softmax(functional.classify_latents(networks, {"C_q": weights[0]}, latents))
