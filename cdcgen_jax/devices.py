"""Spreading a pure step over devices and hosts. This is the only module that knows about pmap."""

import contextlib
import functools
import operator
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from cdcgen_jax.errors import UserError

AXIS = "devices"
LOOPBACK = "127.0.0.1"
LEAVING_SECONDS = 10
MAX_THREADS = 8

Result = TypeVar("Result")

joined = False
"""Whether this process is one of a job's several."""


def join_hosts(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Joins the hosts that the TPU pod or Slurm describes, or those that meet at `coordinator`."""
    global joined
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM for itself.
    try:
        if coordinator is None:
            jax.distributed.initialize()
        else:
            explicit: Any = {
                "cluster_detection_method": "deactivate",
                "coordinator_bind_address": coordinator,
            }
            jax.distributed.initialize(coordinator, count, index, **explicit)
    except (ValueError, IndexError, jax.errors.JaxRuntimeError) as error:
        raise UserError(
            f"Cannot join the other hosts ({error}). Outside a TPU pod or Slurm, give every process "
            "--coordinator=HOST:PORT, --num_processes and --process_id."
        ) from error
    joined = True
    if coordinator and coordinator.startswith((f"{LOOPBACK}:", "localhost:")):
        _keep_collectives_on_loopback()
    _connect_quietly()


def _connect_quietly() -> None:
    """The first CPU collective announces itself on standard output, from C++."""
    output = os.dup(1)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        wait_for_hosts()
    finally:
        os.dup2(output, 1)
        os.close(output)


def _keep_collectives_on_loopback() -> None:
    """CPU collectives listen at the host name's address otherwise, and JAX has no public setting for it."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import _jax

    def make_client() -> Any:
        client: Any = distributed.global_state.client
        return xla_bridge.make_cpu_client(_jax.make_gloo_tcp_collectives(client, hostname=LOOPBACK))

    xla_bridge.register_backend_factory("cpu", make_client, priority=0, fail_quietly=False)


def leave_hosts() -> None:
    """Parts from hosts that are leaving too, without waiting long for one that is not."""

    def leave() -> None:
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.distributed.shutdown()

    thread = threading.Thread(target=leave, daemon=True)
    thread.start()
    thread.join(LEAVING_SECONDS)


def is_lead() -> bool:
    """Whether this host writes logs and pictures."""
    return jax.process_index() == 0


def mean_over_devices(tree: Any) -> Any:
    """Inside a step: the mean over the global batch of a tree of means over this device's share."""
    return jax.lax.pmean(tree, AXIS) if jax.device_count() > 1 else tree


def compile_step(step: Callable[..., Any]) -> Callable[..., Any]:
    """`step(state, frozen, batch)` jitted on one device or pmapped on several, with its state donated."""
    if jax.device_count() == 1:
        return jax.jit(step, donate_argnums=0)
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


def largest_of_hosts(values: list[int]) -> list[int]:
    """Each value's maximum over the hosts, so that all of them take the same decision."""
    if jax.process_count() == 1:
        return values
    return multihost_utils.process_allgather(np.array(values)).max(0).tolist()


def wait_for_hosts() -> None:
    largest_of_hosts([0])


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Every host enters this block, and if one fails in it, none goes on to wait for that one."""
    try:
        yield
    except (UserError, OSError):
        largest_of_hosts([1])
        raise
    if largest_of_hosts([0])[0]:
        raise UserError("Another host of this job failed. Its message says why.")


def from_lead(tree: Any) -> Any:
    """The first host's tree of arrays, on every host."""
    if jax.process_count() == 1:
        return tree
    return jax.tree.map(np.asarray, multihost_utils.broadcast_one_to_all(tree))


def side_by_side(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """The results of independent tasks, each in a thread, which JAX gives its own queue of computations.

    Small networks keep the cores far busier this way than by splitting each operation. With several devices the
    tasks take turns, since collectives must be launched in one order.
    """
    if jax.device_count() > 1 or len(tasks) == 1:
        return [task() for task in tasks]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as threads:
        return list(threads.map(operator.call, tasks))


def rows_per_call(values_per_row: int) -> int:
    """How many images bulk work takes at once on all devices: always the same, so it compiles only once."""
    budget, most = (2**17, 512) if jax.default_backend() == "cpu" else (2**22, 1024)
    return int(np.clip(budget // values_per_row, 16, most)) * jax.device_count()


def map_rows(function: Callable[..., Any], static: Any, weights: Any, size: int, *arrays: Any) -> Any:
    """`function(static, weights, *rows)` over the rows of host arrays, on every device of every host.

    `weights` are replicated already. Rows go through in padded blocks of `size`, so that neither the compiled
    code nor a row's result depends on how many there are. Every host gets all the results.
    """
    compiled, count = _compile_bulk(function), len(arrays[0])

    def block(first: int) -> Any:
        parts = (np.asarray(array[first : first + size]) for array in arrays)
        padded = (np.pad(x, [(0, size - len(x))] + [(0, 0)] * (x.ndim - 1)) for x in parts)
        results = compiled(static, weights, *map(host_share, padded))
        return jax.tree.map(lambda x: _gather(x)[: count - first], results)

    blocks = side_by_side([functools.partial(block, first) for first in range(0, max(count, 1), size)])
    return jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)


@functools.cache
def _compile_bulk(function: Callable[..., Any]) -> Callable[..., Any]:
    if jax.device_count() == 1:
        return jax.jit(function, static_argnums=0)
    return jax.pmap(function, static_broadcasted_argnums=0)


def _gather(block: jax.Array) -> np.ndarray:
    if jax.device_count() == 1:
        return np.asarray(block)
    rows = np.asarray(block).reshape(-1, *block.shape[2:])
    return rows if jax.process_count() == 1 else multihost_utils.process_allgather(rows, tiled=True)
