"""USPS to MNIST with the published objective and nothing else.

cdcgen --config=usps_mnist_paper
"""

from ml_collections import ConfigDict

from cdcgen_jax.presets import mnist_usps_paper


def get_config() -> ConfigDict:
    config = mnist_usps_paper.get_config()
    config.source, config.target = "usps", "mnist"
    return config
