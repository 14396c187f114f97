"""USPS to MNIST at 32×32, sized for an accelerator.

cdcgen --config=usps_mnist_32
"""

from ml_collections import ConfigDict

from cdcgen_jax.presets import mnist_usps_32


def get_config() -> ConfigDict:
    config = mnist_usps_32.get_config()
    config.source, config.target = "usps", "mnist"
    return config
