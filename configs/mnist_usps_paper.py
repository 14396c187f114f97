"""MNIST to USPS with the published objective and nothing else.

cdcgen --config=mnist_usps_paper
"""

from ml_collections import ConfigDict

from cdcgen_jax.presets import mnist_usps


def get_config() -> ConfigDict:
    config = mnist_usps.get_config()
    config.guide.enabled = False  # With it go semantic consistency and class-aware critics.
    config.align.lambda_s = config.align.lambda_t = 5.0
    config.align.learning_rate = 7e-4
    config.condition.beta_cl = 0.3
    return config
