"""The processes of one job: how they meet, agree and part."""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from cdcgen_jax.errors import UserError

LOOPBACK = "127.0.0.1"
LEAVING_SECONDS = 10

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
