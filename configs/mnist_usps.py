"""Labelled MNIST to unlabelled USPS, at 16×16.

cdcgen --config=mnist_usps
"""

from ml_collections import ConfigDict

from cdcgen_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.source, config.target = "mnist", "usps"
    config.image_size = 16
    return config
