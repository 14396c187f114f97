"""An image classifier with its weights, over NumPy arrays of any length: the guide, or a judge."""

import functools
import math

import jax
import numpy as np
from jaxtyping import Array, PyTree

from cdcgen_jax import devices
from cdcgen_jax.models.bijectors import dequantise
from cdcgen_jax.models.layers import Network


class Classifier:
    """Images are bytes."""

    def __init__(self, network: Network, params: PyTree) -> None:
        self._network, self._params = network, devices.replicate(params)

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Class probabilities and features."""
        block = devices.rows_per_call(math.prod(images.shape[1:]))
        classify = functools.partial(devices.compile_rows(_classify), self._network, self._params)
        return devices.map_rows(classify, block, images)

    def predict(self, images: np.ndarray) -> np.ndarray:
        return self(images)[0].argmax(-1)

    def features(self, images: np.ndarray) -> np.ndarray:
        return self(images)[1]

    def accuracy(self, images: np.ndarray, labels: np.ndarray) -> float:
        return float((self.predict(images) == labels).mean())


def _classify(network: Network, params: PyTree, images: Array) -> tuple[Array, Array]:
    logits, features = network.apply(params, dequantise(images))
    return jax.nn.softmax(logits), features
