"""Plain training of an image classifier: the judges and baselines of evaluation."""

import functools

import numpy as np
from jaxtyping import PyTree, Scalar

from cdcgen_jax.config import AugmentConfig
from cdcgen_jax.models import layers
from cdcgen_jax.models.bijectors import dequantise
from cdcgen_jax.models.layers import Network
from cdcgen_jax.training import losses, players
from cdcgen_jax.training.augment import augment
from cdcgen_jax.training.stage import Batches, Examples, Metrics, Stage, State, Step, descent_step

MOMENTUM = 0.9


@functools.cache
def _recipe(
    network: Network, augmentation: AugmentConfig, learning_rate: float, steps: int
) -> tuple[players.Optimisers, Step]:
    """Classifiers with one recipe get the very same step function, which is then compiled once."""
    optimisers = {"classifier": players.adam(learning_rate, steps, MOMENTUM)}

    def objective(params: PyTree, _: PyTree, batches: Batches) -> tuple[Scalar, Metrics]:
        batch = batches["labelled"]
        pixels = augment(augmentation, batch.keys, dequantise(batch.images))
        loss = losses.class_loss(network.apply(params["classifier"], pixels)[0], batch.labels)
        return loss, {"loss": loss}

    return optimisers, functools.partial(descent_step, objective, optimisers, steps)


def supervised_stage(
    name: str,
    network: Network,
    augmentation: AugmentConfig,
    learning_rate: float,
    steps: int,
    examples: Examples,
) -> Stage:
    optimisers, step = _recipe(network, augmentation, learning_rate, steps)

    def start(rng: np.random.Generator) -> State:
        params = layers.initialise(network, rng, layers.one_image(examples.images.shape[1:]))
        return State(np.int32(0), players.new_players(optimisers, {"classifier": params}), {})

    return Stage(name, steps, start, step, {}, {"labelled": examples})
