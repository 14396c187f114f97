"""A player is a set of parameters with its own optimiser. No update of one touches another."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PyTree

from cdcgen_jax import devices

MAX_GRADIENT_NORM = 5.0

Optimisers = dict[str, optax.GradientTransformation]


class Player(NamedTuple):
    params: PyTree
    optimiser_state: optax.OptState
    skipped: Any
    """Updates left out because they were not finite."""
    skipped_in_a_row: Any


def adam(learning_rate: float, steps: int, b1: float = 0.5) -> optax.GradientTransformation:
    """Adam with a short warm-up, then cosine decay."""
    schedule = optax.warmup_cosine_decay_schedule(
        learning_rate / 20, learning_rate, min(steps // 20, 100), steps + 1, learning_rate / 100
    )
    return optax.adam(schedule, b1=b1, b2=0.99)


def new_player(optimiser: optax.GradientTransformation, params: PyTree) -> Player:
    """A player at its start, on the host. Adam starts from zeros, so only its shapes are traced."""
    shapes = jax.eval_shape(lambda tree: optimiser.init(ravel_pytree(tree)[0]), params)
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    return Player(params, state, np.zeros((), np.int32), np.zeros((), np.int32))


def _flatten(tree: PyTree) -> Array:
    """The leaves end to end, written one by one: on a CPU, XLA fuses a long concatenation into a slow loop."""
    flat, start = jnp.zeros(optax.tree.size(tree)), 0
    for leaf in jax.tree.leaves(tree):
        flat = jax.lax.dynamic_update_slice(flat, leaf.ravel(), (start,))
        start += leaf.size
    return flat


def update(optimiser: optax.GradientTransformation, player: Player, gradients: PyTree) -> Player:
    """One clipped step down `gradients`. If they are not finite, the player stays as it is and counts it.

    The gradients are one flat vector while they are averaged over the devices and the optimiser works on them:
    one exchange and a few long loops, instead of hundreds of each.
    """
    flat, unflatten = devices.mean_over_devices(_flatten(gradients)), ravel_pytree(gradients)[1]
    norm = jnp.sqrt(flat @ flat)
    finite = jnp.isfinite(norm)
    clipped = flat * (MAX_GRADIENT_NORM / jnp.maximum(norm, MAX_GRADIENT_NORM))
    updates, state = optimiser.update(clipped, player.optimiser_state)
    updates, state = optax.tree.where(finite, (updates, state), (0.0, player.optimiser_state))
    params = optax.apply_updates(player.params, unflatten(updates))
    return Player(params, state, player.skipped + ~finite, jnp.where(finite, 0, player.skipped_in_a_row + 1))


def average(old: PyTree, params: PyTree, step: Array, steps: int) -> PyTree:
    """A moving average of the weights over about a thirtieth of a stage of `steps`, and less at first."""
    return optax.incremental_update(params, old, jnp.maximum(min(30 / steps, 1), 9 / (step + 9)))


def new_players(optimisers: Optimisers, params: PyTree) -> dict[str, Player]:
    return {name: new_player(optimiser, params[name]) for name, optimiser in optimisers.items()}


def descend(
    optimisers: Optimisers,
    players: dict[str, Player],
    objective: Callable[[PyTree], tuple[Array, PyTree]],
) -> tuple[dict[str, Player], PyTree]:
    """Every player moved down `objective` on the global batch, and the objective's metrics on that batch."""
    params = {name: player.params for name, player in players.items()}
    gradients, metrics = jax.grad(objective, has_aux=True)(params)
    moved = {name: update(optimisers[name], players[name], gradients[name]) for name in players}
    return moved, devices.mean_over_devices(metrics)
