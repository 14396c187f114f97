"""Plain training of an image classifier: the judges and baselines of evaluation, and the guide's base."""

import functools
from typing import Any

import numpy as np
import optax
from jaxtyping import PyTree, Scalar

from cdcgen_jax.config import AugmentConfig
from cdcgen_jax.models import layers
from cdcgen_jax.models.bijectors import dequantise
from cdcgen_jax.models.layers import Network
from cdcgen_jax.training import losses, players
from cdcgen_jax.training.augment import augment
from cdcgen_jax.training.stage import Batches, Examples, Metrics, Stage, State

MOMENTUM = 0.9


def supervised_step(
    network: Network,
    augmentation: AugmentConfig,
    optimiser: optax.GradientTransformation,
    state: State,
    _: PyTree,
    batches: Batches,
) -> tuple[State, Metrics]:
    batch = batches["labelled"]
    pixels = augment(augmentation, batch.keys, dequantise(batch.images))

    def objective(params: PyTree) -> tuple[Scalar, Metrics]:
        loss = losses.class_loss(network.apply(params["classifier"], pixels)[0], batch.labels)
        return loss, {"loss": loss}

    moved, metrics = players.descend({"classifier": optimiser}, state.players, objective)
    return State(state.step + 1, moved, {}), metrics


@functools.cache
def _recipe(
    network: Network, augmentation: AugmentConfig, learning_rate: float, steps: int
) -> tuple[Any, Any]:
    """Classifiers with one recipe get the very same step function, which is then compiled once."""
    optimiser = players.adam(learning_rate, steps, MOMENTUM)
    return optimiser, functools.partial(supervised_step, network, augmentation, optimiser)


def supervised_stage(
    name: str,
    network: Network,
    augmentation: AugmentConfig,
    learning_rate: float,
    steps: int,
    examples: Examples,
) -> Stage:
    optimiser, step = _recipe(network, augmentation, learning_rate, steps)

    def start(rng: np.random.Generator) -> State:
        params = layers.initialise(network, rng, layers.one_image(examples.images.shape[1:]))
        return State(np.int32(0), {"classifier": players.new_player(optimiser, params)}, {})

    return Stage(name, steps, start, step, {}, {"labelled": examples})
