"""MNIST to USPS at 32×32, sized for an accelerator.

cdcgen --config=mnist_usps_32
"""

from ml_collections import ConfigDict

from cdcgen_jax.presets import mnist_usps


def get_config() -> ConfigDict:
    config = mnist_usps.get_config()
    config.image_size = 32
    config.batch_size = 256
    config.flow.width, config.flow.couplings, config.flow.dense_width = 192, 6, 512
    return config
