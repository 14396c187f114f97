"""Labelled USPS to unlabelled MNIST, at 16×16.

cdcgen --config=usps_mnist
"""

from ml_collections import ConfigDict

from cdcgen_jax.presets import mnist_usps


def get_config() -> ConfigDict:
    config = mnist_usps.get_config()
    config.source, config.target = "usps", "mnist"
    return config
