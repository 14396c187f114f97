"""MNIST to USPS with AlignFlow's objective: the paper's without its domain-adversarial loss.

cdcgen --config=mnist_usps_alignflow
"""

from ml_collections import ConfigDict

from cdcgen_jax.presets import mnist_usps_paper


def get_config() -> ConfigDict:
    config = mnist_usps_paper.get_config()
    config.align.gamma_s = config.align.gamma_t = 0.0
    return config
