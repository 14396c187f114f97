"""What every training stage is made of: a state, a pure step, and batches that depend only on the step."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PyTree, Scalar

from cdcgen_jax import devices
from cdcgen_jax.training.players import Optimisers, Player, average, descend

Metrics = dict[str, Array]


class State(NamedTuple):
    step: Any
    players: dict[str, Player]
    averaged: dict[str, PyTree]
    """Moving averages of the weights, which inference uses."""
    statistics: PyTree = None
    """Running statistics that the step reads and updates."""


class Examples(NamedTuple):
    """Images as bytes, with their labels or pseudo-labels."""

    images: np.ndarray
    labels: np.ndarray
    chosen: np.ndarray | None = None
    """The rows to use, if not all."""

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.images)) if self.chosen is None else self.chosen


class Batch(NamedTuple):
    images: Any
    labels: Any
    seeds: Any
    """A random key's data for each image, so that its noise does not depend on the device it lands on."""

    @property
    def keys(self) -> Array:
        return jax.random.wrap_key_data(self.seeds, impl="threefry2x32")


Batches = dict[str, Batch]
Step = Callable[[State, PyTree, Batches], tuple[State, Metrics]]


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    start: Callable[[np.random.Generator], State]
    step: Step
    frozen: PyTree
    """Weights that the step reads and does not train."""
    examples: dict[str, Examples]


def descent_step(
    objective: Callable[[PyTree, PyTree, Batches], tuple[Scalar, Metrics]],
    optimisers: Optimisers,
    steps: int,
    state: State,
    frozen: PyTree,
    batches: Batches,
) -> tuple[State, Metrics]:
    """Every player moved down `objective(params, frozen, batches)`, and the averages brought up to date."""
    moved, metrics = descend(optimisers, state.players, lambda params: objective(params, frozen, batches))
    averaged = average(
        state.averaged, {name: moved[name].params for name in state.averaged}, state.step, steps
    )
    return State(state.step + 1, moved, averaged), metrics


def trained_weights(state: State) -> PyTree:
    """Each player's parameters, or their average where one is kept."""
    return {name: player.params for name, player in state.players.items()} | state.averaged


def stage_rng(seed: int, name: str, *counters: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode()), len(counters), *counters])


def draw_batches(stage: Stage, seed: int, batch_size: int, step: int) -> Batches:
    """This host's share of the step's global batch from each domain. It reads no other image."""
    rng = stage_rng(seed, stage.name, step)
    batches = {}
    for domain, (images, labels, chosen) in stage.examples.items():
        rows = devices.host_share(rng.choice(len(images) if chosen is None else chosen, batch_size))
        seeds = devices.host_share(rng.integers(2**32, size=(batch_size, 2), dtype=np.uint32))
        batches[domain] = Batch(np.asarray(images[rows]), labels[rows].astype(np.int32), seeds)
    return batches
