"""Training the tiny run in this process, with a signal or a look at chosen steps."""

import contextlib
import signal
from unittest import mock

import pytest

from cdcgen_jax import main
from cdcgen_jax.pipeline import job, trainer
from cdcgen_jax.run.stopping import Stopped
from tests import tiny

STAGES = ("guide", "align", "condition")
STEPS = {stage: tiny.SETTINGS[f"{stage}.steps"] for stage in STAGES}
MIDDLE = {stage: steps // 20 * 10 for stage, steps in STEPS.items()}
"""The step of each stage at which the tests stop it."""


def run_step(stage, step):
    return sum(STEPS[earlier] for earlier in STAGES[: STAGES.index(stage)]) + step


def train(workdir, *flags):
    """The command without its report, which takes longer than the training."""
    with mock.patch.object(job, "_report_model"):
        main.run([f"--workdir={workdir}", *flags])


@contextlib.contextmanager
def at_pauses(visit):
    """Calls `visit(stage name, pause)` before the trainer sees each pause."""
    run_stage = trainer.run_stage

    def visiting(stage, *arguments):
        for pause in run_stage(stage, *arguments):
            visit(stage.name, pause)
            yield pause

    with mock.patch.object(trainer, "run_stage", visiting):
        yield


def train_until(stage, step, workdir, *flags, number=signal.SIGTERM, signalled=True):
    """Trains until a real signal arrives at `step` of `stage`, here or on another host."""

    def visit(name, pause):
        if signalled and (name, pause.step) == (stage, step):
            signal.raise_signal(number)

    with at_pauses(visit), pytest.raises(Stopped) as stop:
        train(workdir, *flags)
    assert stop.value.signal_number == number
