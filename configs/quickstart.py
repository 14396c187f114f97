"""4,000 MNIST images to the UCI digits. Both come with the dependencies, so nothing is downloaded.

cdcgen --config=quickstart
"""

from ml_collections import ConfigDict

from cdcgen_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.source, config.target = "mnist_5k", "uci_digits"
    return config
