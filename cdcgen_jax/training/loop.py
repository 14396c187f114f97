"""The one host loop that every stage runs on."""

import functools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import PyTree

from cdcgen_jax import devices
from cdcgen_jax.training.stage import Batches, Metrics, Stage, State, Step, draw_batches

MAX_PAUSES = 200
MIN_STEPS_BETWEEN_PAUSES = 10


@dataclass(frozen=True)
class Pause:
    """A look at a stage between two steps. It is valid until the loop goes on."""

    step: int
    metrics: dict[str, float]
    """Those of the latest step, with the speed since the pause before."""
    skipped_in_a_row: dict[str, int]
    state: Callable[[], State]
    """Copies the state to the host."""
    logged: bool
    """Whether this step is one of the stage's evenly spaced few hundred."""


def steps_per_dispatch() -> int:
    """Accelerators scan over several steps, which hides the host. On a CPU, scans slow convolutions down."""
    return 1 if jax.default_backend() == "cpu" else MIN_STEPS_BETWEEN_PAUSES


@functools.lru_cache(maxsize=8)
def compile_dispatch(step: Step, stride: int) -> Step:
    """`step` compiled to take `stride` steps a call, on the inputs that `draw_dispatches` gives."""
    return devices.compile_step(step if stride == 1 else functools.partial(_scan, step))


def draw_dispatches(stage: Stage, seed: int, batch_size: int, steps: range) -> list[Batches]:
    """The batches of `steps`: one by one, or stacked for a scan."""
    batches = [draw_batches(stage, seed, batch_size, step) for step in steps]
    if steps_per_dispatch() == 1 or not batches:
        return batches
    return [jax.tree.map(lambda *rows: np.stack(rows, int(jax.device_count() > 1)), *batches)]


def run_stage(stage: Stage, start: State, seed: int, batch_size: int) -> Iterator[Pause]:
    """Trains from `start` to the stage's end, pausing every few steps."""
    every, step_function = MIN_STEPS_BETWEEN_PAUSES, compile_dispatch(stage.step, steps_per_dispatch())
    log_every = every * -(-stage.steps // (every * MAX_PAUSES))
    state, frozen = devices.replicate(start), devices.replicate(stage.frozen)

    def draw(first: int) -> list[Batches]:
        return draw_dispatches(stage, seed, batch_size, range(first, min(first + every, stage.steps)))

    # A thread reads the next steps' images, perhaps from disk, while the devices work.
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(draw, int(start.step))
        for first in range(int(start.step), stage.steps, every):
            began, step = time.perf_counter(), min(first + every, stage.steps)
            batches, upcoming = upcoming.result(), reader.submit(draw, step)
            for batch in batches:
                state, latest = step_function(state, frozen, batch)
            counts = {
                name: (player.skipped, player.skipped_in_a_row) for name, player in state.players.items()
            }
            latest, counts = devices.to_host((latest, counts))
            metrics = {name: float(value) for name, value in latest.items()}
            metrics["skipped"] = int(sum(total for total, _ in counts.values()))
            metrics["steps_per_second"] = (step - first) / (time.perf_counter() - began)
            in_a_row = {name: int(recent) for name, (_, recent) in counts.items()}
            logged = step % log_every == 0 or step == stage.steps
            yield Pause(step, metrics, in_a_row, functools.partial(devices.to_host, state), logged)


def _scan(step: Step, state: State, frozen: PyTree, batches: Batches) -> tuple[State, Metrics]:
    state, metrics = jax.lax.scan(lambda carry, batch: step(carry, frozen, batch), state, batches)
    return state, jax.tree.map(lambda values: values[-1], metrics)
