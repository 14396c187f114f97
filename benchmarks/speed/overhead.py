"""What the host adds to the bare step: batches, metrics and logs, checkpoints, and previews."""

import dataclasses
import functools
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.speed import timing
from benchmarks.speed.results import Row, row
from benchmarks.speed.steps import batch_sizes
from benchmarks.speed.workload import Workload
from cdcgen_jax.config import Config
from cdcgen_jax.pipeline import trainer
from cdcgen_jax.pipeline.rehearsal import BareSteps
from cdcgen_jax.pipeline.stages import Stages
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.training import loop
from cdcgen_jax.training.stage import Stage


def _new_trainer(workload: Workload, config: Config, stage: Stage) -> tuple[RunFolder, trainer.Trainer]:
    """It holds what the stages before `stage` would have left, since checkpoints include that."""
    folder, names = RunFolder(tempfile.mkdtemp(dir=workload.scratch)), list(workload.stages)
    training = trainer.Trainer(folder, config, dict)
    for name in names[: names.index(stage.name)]:
        left = workload.stages[name].start(np.random.default_rng(0))
        training.weights |= {key: workload.weights[key] for key in left.players | left.averaged}
    if "mixture" in stage.frozen:
        training.weights["mixture"] = workload.weights["mixture"]
    return folder, training


def _watch(
    training: trainer.Trainer, stage: Stage, between: Callable[[], object], seconds: float
) -> np.ndarray:
    """The start of a real stage, with `between` done at each pause.

    A row for each pause after the first, which compiles: seconds in the loop, the trainer and `between`.
    """
    rounds: list[tuple[float, float, float]] = []

    def watched(*arguments: Any) -> Iterator[loop.Pause]:
        resumed = time.perf_counter()
        for pause in loop.run_stage(*arguments):
            paused = time.perf_counter()
            yield pause
            rounds.append((paused - resumed, time.perf_counter() - paused, timing.once(between)))
            if len(rounds) > timing.MIN_ROUNDS and np.sum(rounds[1:]) >= seconds:
                return
            resumed = time.perf_counter()

    with mock.patch.object(trainer, "run_stage", watched):
        training.run(stage.steps, lambda: stage)
    return np.array(rounds[1:]).T


def _preview_seconds(workload: Workload, config: Config, stage: Stage) -> float:
    """All of a stage's sample grids, cycle checks and interim models, without compiling them."""
    if stage.name == "guide":
        return 0.0
    folder, training = _new_trainer(workload, config, stage)
    stages = Stages(folder, workload.record, training, workload.source, workload.target.images)
    weights = {
        name: value for name, value in workload.weights.items() if name != "mixture"
    } | training.weights
    look = functools.partial(stages._look, weights, stage.name, 0)
    look()
    return (1 + trainer.LOOKS) * timing.typical(look, 0)


def _stage_overhead(workload: Workload, config: Config, stage: Stage, seconds: float) -> dict[str, float]:
    """Checkpoints and previews are rare, so each is timed apart and charged as often as a real stage has it."""
    bare, every = BareSteps(stage, config.batch_size), loop.MIN_STEPS_BETWEEN_PAUSES
    never, always = (dataclasses.replace(config, checkpoint_seconds=gap) for gap in (np.inf, 0))
    between = functools.partial(bare, every // len(bare.steps))
    looping, logging, stepping = _watch(_new_trainer(workload, never, stage)[1], stage, between, 2 * seconds)
    low, steady, high = 100 * (np.percentile((looping + logging) / stepping, [25, 50, 75]) - 1)

    whole = np.median(stepping) / every * stage.steps
    checkpoint = np.median(_watch(_new_trainer(workload, always, stage)[1], stage, lambda: None, 0)[1])
    saving = 100 * checkpoint * (1 + whole // config.checkpoint_seconds) / whole
    return {
        "Loop, logs and checkpoints, %": steady + saving,
        "Loop and logs, %": steady,
        "Its quartiles' distance, %": high - low,
        "Checkpoints, %": saving,
        "Previews besides, %": 100 * _preview_seconds(workload, config, stage) / whole,
        "A checkpoint, s": checkpoint,
        "The stage's bare steps, s": whole,
    }


def measure(workload: Workload, options: Namespace) -> Iterator[Row]:
    for batch_size in batch_sizes(workload, options):
        config = dataclasses.replace(workload.config, batch_size=batch_size)
        for stage in workload.stages.values():
            figures = _stage_overhead(workload, config, stage, options.seconds)
            yield row(stage.name, workload.shape, batch_size, figures)
