import logging
import shutil
import signal
from types import SimpleNamespace

import pytest

from cdcgen_jax.run import trees
from tests.pipeline import runs


@pytest.fixture(scope="session")
def flags(tiny_flags):
    return [*tiny_flags, "--config.eval.enabled=false"]


@pytest.fixture(scope="session")
def straight(flags, tmp_path_factory):
    """The uninterrupted run, and its state in the middle of each stage and ten steps later."""
    run = SimpleNamespace(path=tmp_path_factory.mktemp("straight"), middle={}, later={})

    def keep_state(stage, pause):
        if (states := {0: run.middle, 10: run.later}.get(pause.step - runs.MIDDLE[stage])) is not None:
            states[stage] = trees.to_flat(pause.state())

    with runs.at_pauses(keep_state):
        runs.train(run.path, *flags)
    return run


@pytest.fixture(scope="session")
def stopped(flags, tmp_path_factory):
    """One run as it was when stopped in the middle of each stage. It moves to a new folder each time."""
    root, folders = tmp_path_factory.mktemp("stopped"), {}
    for stage, number in zip(runs.STAGES, (signal.SIGTERM, signal.SIGINT, signal.SIGTERM), strict=True):
        if folders:
            shutil.copytree(list(folders.values())[-1], root / stage)
        folders[stage] = root / stage
        runs.train_until(stage, runs.MIDDLE[stage], folders[stage], *flags, number=number)
    return folders


@pytest.fixture
def copy(tmp_path):
    return lambda folder: shutil.copytree(folder, tmp_path / f"copy of {folder.name}")


@pytest.fixture
def said(caplog):
    caplog.set_level(logging.INFO, "cdcgen")
    return caplog
