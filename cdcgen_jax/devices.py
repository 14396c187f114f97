"""Spreading pure functions over the devices of every host. This is the only module that knows about pmap."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

AXIS = "devices"
MAX_THREADS = 8

Item = TypeVar("Item")
Result = TypeVar("Result")


def mean_over_devices(tree: Any) -> Any:
    """Inside a step: the mean over the global batch of a tree of means over this device's share."""
    return jax.lax.pmean(tree, AXIS) if jax.device_count() > 1 else tree


def _step_options() -> dict[str, Any]:
    """JAX 0.10 gives convolutions to YNNPACK, which runs ours on one core. Without it they use every core."""
    if jax.default_backend() != "cpu" or jax.__version_info__ >= (0, 11):
        return {}
    kept = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    return {"xla_cpu_experimental_ynn_fusion_type": kept}


def compile_step(step: Callable[..., Any]) -> Callable[..., Any]:
    """`step(state, frozen, batch)` jitted on one device or pmapped on several, with its state donated."""
    if jax.device_count() == 1:
        return jax.jit(step, donate_argnums=0, compiler_options=_step_options())
    return jax.pmap(step, AXIS, donate_argnums=0)


def replicate(tree: Any) -> Any:
    """A copy of a host tree for each device, safe to donate."""
    if jax.device_count() == 1:
        return jax.tree.map(lambda x: jax.device_put(np.array(x)), tree)
    copies = jax.tree.map(lambda x: np.stack([x] * jax.local_device_count()), tree)
    return jax.pmap(lambda x: x)(copies) if jax.tree.leaves(tree) else tree


def to_host(tree: Any) -> Any:
    """One NumPy copy of a replicated tree."""
    if jax.device_count() == 1:
        return jax.tree.map(np.array, tree)
    return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data).reshape(x.shape[1:]), tree)


def host_share(rows: np.ndarray) -> np.ndarray:
    """This host's part of a global batch, with a leading device axis where the step is pmapped."""
    if jax.device_count() == 1:
        return rows
    shares = rows.reshape(jax.process_count(), jax.local_device_count(), -1, *rows.shape[1:])
    return shares[jax.process_index()]


@functools.cache
def _threads(pool: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(2 * (os.cpu_count() or 1), MAX_THREADS), pool)


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], pool: str = "jobs") -> list[Result]:
    """`work` on independent items, in threads, each of which JAX gives its own queue of computations.

    Small networks keep the cores far busier this way than by splitting each operation. With several devices the
    items take turns, since collectives must be launched in one order. `work` must not wait for its own `pool`.
    """
    if jax.device_count() > 1 or len(items) == 1:
        return [work(item) for item in items]
    return list(_threads(pool).map(work, items))


def blocks(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover `count` rows. There is always at least one."""
    return [slice(first, min(first + size, count)) for first in range(0, max(count, 1), size)]


def rows_per_call(values_per_row: int) -> int:
    """How many images bulk work takes at once on all devices: always the same, so it compiles only once."""
    budget, most = (2**17, 256) if jax.default_backend() == "cpu" else (2**22, 1024)
    return int(np.clip(budget // values_per_row, 16, most)) * jax.device_count()


@functools.cache
def compile_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(static, weights, *rows)` compiled for `map_rows`. Its `weights` must be replicated."""
    if jax.device_count() == 1:
        return jax.jit(function, static_argnums=0)
    return jax.pmap(function, static_broadcasted_argnums=0)


def map_rows(work: Callable[..., Any], size: int, *arrays: np.ndarray) -> Any:
    """`work`, a chain of functions from `compile_rows`, over the rows of host arrays, on all devices of all hosts.

    Rows go through in padded blocks of `size`, so that neither the compiled code nor a row's result depends on
    how many there are. Every host gets all the results.
    """

    def block(rows: slice) -> Any:
        count = rows.stop - rows.start
        results = work(*(host_share(_padded(x[rows], size)) for x in arrays))
        return jax.tree.map(lambda x: _gather(x)[:count], results)

    return jax.tree.map(
        lambda *parts: np.concatenate(parts), *side_by_side(block, blocks(len(arrays[0]), size), "blocks")
    )


def _padded(rows: np.ndarray, size: int) -> np.ndarray:
    return np.concatenate([rows, np.zeros((size - len(rows), *rows.shape[1:]), rows.dtype)])


def _gather(block: jax.Array) -> np.ndarray:
    if jax.device_count() == 1:
        return np.asarray(block)
    rows = np.asarray(block).reshape(-1, *block.shape[2:])
    return rows if jax.process_count() == 1 else multihost_utils.process_allgather(rows, tiled=True)
