"""Other device and host counts resume one device's checkpoints, take the same steps and draw the same samples."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.survival import checkpoint_steps
from cdcgen_jax import api
from cdcgen_jax.run import lock, trees
from cdcgen_jax.run.checkpoints import Checkpoints
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.training import loop
from tests.pipeline import elsewhere, runs

ROOT = Path(__file__).parents[2]
LAYOUTS = {
    # name: (processes, devices in each, steps in a dispatch)
    "2 devices": (1, 2, 1),
    "4 devices, scanned": (1, 4, 10),
    "2 processes": (2, 1, 1),
}


def start(command, **environment):
    # JAX warns of any proxy setting when processes meet.
    inherited = {key: value for key, value in os.environ.items() if "_proxy" not in key.lower()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # These processes compile far longer than they compute.
    settings = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    return subprocess.Popen(command, cwd=ROOT, env=inherited | settings | environment, **pipes)


def launch(*arguments):
    return start([ROOT / "launch/local.sh", "2", *arguments], PYTHON=sys.executable)


@pytest.fixture(scope="module")
def continued(straight, stopped, tmp_path_factory):
    """The folder in which each layout has run `elsewhere`."""
    folders, jobs = {}, []
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    for name, (processes, count, stride) in LAYOUTS.items():
        folders[name] = tmp_path_factory.mktemp("layout")
        for stage, run in (stopped | {"finished": straight.path}).items():
            shutil.copytree(run, folders[name] / stage)
        for index in range(processes):
            cluster = [coordinator, str(processes), str(index)] if processes > 1 else []
            command = [sys.executable, "-m", elsewhere.__name__, folders[name], str(stride), *cluster]
            jobs.append(start(command, JAX_NUM_CPU_DEVICES=str(count)))
    errors = [job.communicate()[1] for job in jobs]
    assert not any(job.returncode for job in jobs), "\n".join(errors)
    return folders


def assert_same_update(run, straight, stage):
    """Each player's weights, each optimiser's moments and the rest, against how far ten steps moved them."""
    found = trees.to_flat(Checkpoints(RunFolder(run).checkpoints, read_only=True).latest().state)
    before, expected = straight.middle[stage], straight.later[stage]
    assert found.keys() == expected.keys()
    for part in {tuple(key.split("/")[:3]) for key in expected}:
        keys = [key for key in expected if tuple(key.split("/")[:3]) == part]
        error, moved = (
            np.linalg.norm(np.concatenate([(state[key] - expected[key]).ravel() for key in keys]))
            for state in (found, before)
        )
        # Rounding that flips one ReLU can grow to 2% in ten steps. Unshared gradients give 19% or more.
        assert error <= 0.05 * moved + 1e-6, part


@pytest.mark.parametrize("stage", runs.STAGES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_update_is_that_of_one_device(continued, straight, layout, stage):
    assert_same_update(continued[layout] / stage, straight, stage)


def test_scanning_on_one_device_gives_the_same_update(straight, stopped, copy, monkeypatch):
    monkeypatch.setattr(loop, "steps_per_dispatch", lambda: 10)
    run = copy(stopped["guide"])
    runs.train_until("guide", runs.MIDDLE["guide"] + 10, run)
    assert_same_update(run, straight, "guide")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_host_draws_the_samples_of_one_device(continued, straight, layout):
    processes, count, _ = LAYOUTS[layout]
    expected = api.load(straight.path).sample(elsewhere.LABELS).astype(int)
    for index in range(processes):
        found = np.load(continued[layout] / f"{index}.npz")
        assert found["devices"] == processes * count
        assert np.abs(found["samples"] - expected).max() <= 1
        assert "The nearest that does is --config.batch_size=32." in str(found["refusal"])


def test_a_two_process_job_stops_resumes_and_hands_over_to_one_device(continued, flags, tmp_path):
    arguments = [f"--workdir={tmp_path}", *flags]
    with launch(*arguments) as job:
        next(line for line in job.stdout if "steps/s" in line)
        job.send_signal(signal.SIGTERM)
        errors = job.communicate()[1]
    assert job.returncode == 143
    assert errors == 2 * "\nStopped. To go on from here, run:\n  the same command, on every host\n"

    with launch(*arguments) as job:
        output, errors = job.communicate()
    assert (job.returncode, errors) == (0, "")
    assert output.count("Resuming from") == output.count("on 2 hosts") == 1
    assert "Gloo" not in output
    folder, total = RunFolder(tmp_path), sum(runs.STEPS.values())
    assert [row["step"] for row in folder.read_metrics()] == list(range(10, total + 1, 10))
    assert folder.read_model().finished and folder.read_eval()["health"]
    assert api.load(tmp_path).sample(["one"] * 8).std(0).mean() > 1

    shutil.rmtree(tmp_path / "checkpoints" / str(total))
    folder.model_file.unlink()
    runs.train(tmp_path)
    assert max(checkpoint_steps(tmp_path)) == folder.read_model().step == total


def test_every_host_stops_when_the_folder_is_in_use(stopped, copy):
    run = copy(stopped["guide"])
    with lock.hold(RunFolder(run).lock_file), launch(f"--workdir={run}") as job:
        errors = sorted(job.communicate()[1].splitlines())
    assert job.returncode == 2 and len(errors) == 2
    assert "Another host of this job failed" in errors[0] and "Another job is training" in errors[1]
