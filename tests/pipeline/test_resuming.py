"""However a run is interrupted, it ends as the uninterrupted one does."""

import errno
import os
import resource
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks.survival import checkpoint_steps, differences
from cdcgen_jax import api, main
from cdcgen_jax.pipeline import trainer
from cdcgen_jax.run import lock, trees
from cdcgen_jax.run.checkpoints import Checkpoints
from cdcgen_jax.run.folder import RunFolder
from tests import tiny
from tests.pipeline import runs

LAST_STOP = runs.run_step("condition", runs.MIDDLE["condition"])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.parametrize("stage", runs.STAGES)
def test_a_signal_saves_the_step_at_which_it_came(stopped, stage):
    step = runs.run_step(stage, runs.MIDDLE[stage])
    assert max(checkpoint_steps(stopped[stage])) == step
    assert RunFolder(stopped[stage]).read_metrics()[-1]["step"] == step


def test_a_run_stopped_in_every_stage_and_moved_ends_identical(straight, stopped, copy, said):
    run = copy(stopped["condition"])
    runs.train(run)
    assert f"Resuming from the checkpoint of step {LAST_STOP}." in said.text
    assert differences(run, straight.path) == []
    steps = [row["step"] for row in RunFolder(run).read_metrics()]
    assert steps == list(range(10, sum(runs.STEPS.values()) + 1, 10))


def test_previews_come_early_in_a_stage_and_at_its_end(straight):
    grids = RunFolder(straight.path).grids.glob("*-align.png")
    steps = sorted(int(path.name.split("-")[0]) for path in grids)
    assert steps == [runs.run_step("align", step) for step in (0, 10, 30, 60, 100)]


def test_a_damaged_newest_checkpoint_is_passed_over(straight, stopped, copy, said):
    run = copy(stopped["condition"])
    for path in contents(run / "checkpoints" / str(LAST_STOP)):
        os.truncate(path, path.stat().st_size // 2)
    runs.train(run)
    assert f"The checkpoint of step {LAST_STOP} is damaged" in said.text
    assert differences(run, straight.path) == []


def test_a_failed_checkpoint_write_ends_in_one_message_and_resumes(
    straight, stopped, copy, monkeypatch, capfd
):
    run, save = copy(stopped["condition"]), Checkpoints.save

    def save_without_room(self, checkpoint):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            save(self, checkpoint)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_without_room)
        status, message = main.outcome([f"--workdir={run}", "--config.checkpoint_seconds=0"])
    assert status == 1
    assert os.strerror(errno.EFBIG) in message and "last good checkpoint" in message
    assert "Traceback" not in capfd.readouterr().err
    runs.train(run)
    assert differences(run, straight.path) == []


def test_the_command_survives_sigterm_and_sigkill(straight, stopped, copy):
    run = copy(stopped["align"])
    arguments = [f"--workdir={run}", "--config.checkpoint_seconds=0"]

    def interrupt(number):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(tiny.command(*arguments), **pipes) as job:
            next(line for line in job.stdout if "steps/s" in line)
            job.send_signal(number)
            errors = job.communicate()[1]
        return job.returncode, errors

    again = shlex.join(["cdcgen", *arguments])
    assert interrupt(signal.SIGTERM) == (143, f"\nStopped. To go on from here, run:\n  {again}\n")
    assert max(checkpoint_steps(run)) > max(checkpoint_steps(stopped["align"]))
    assert interrupt(signal.SIGKILL) == (-signal.SIGKILL, "")
    runs.train(run)
    assert differences(run, straight.path) == []


def test_a_finished_run_is_not_trained_again(straight, copy, said):
    run = copy(straight.path)
    before = contents(run / "checkpoints"), (run / "model.npz").read_bytes()
    runs.train(run)
    assert "has finished training" in said.text
    assert (contents(run / "checkpoints"), (run / "model.npz").read_bytes()) == before


def test_a_damaged_model_is_written_again_from_the_last_checkpoint(straight, copy):
    run = copy(straight.path)
    os.truncate(run / "model.npz", 1000)
    runs.train(run)
    assert differences(run, straight.path) == []


def test_changed_settings_and_data_are_refused_with_the_difference(stopped, copy, tmp_path):
    run = copy(stopped["guide"])
    before, images = contents(run), tiny.domains()[2]
    np.savez(tmp_path / "fewer.npz", images=images[:200])
    for flag, difference in {
        "--config.seed=7": "config.seed: 0 in the run, 7 now",
        f"--target={tmp_path / 'fewer.npz'}": f"target: {len(images)} images with fingerprint",
        f"--init_from={stopped['align']}": "--init_from: none in the run",
    }.items():
        status, message = main.outcome([f"--workdir={run}", flag])
        assert status == 2 and difference in message
    assert contents(run) == before


def test_a_foreign_folder_is_not_written_into(flags, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    status, message = main.outcome([f"--workdir={tmp_path}", *flags])
    assert status == 2 and "neither a run nor an empty folder" in message
    assert os.listdir(tmp_path) == ["thesis.tex"]


def test_beside_a_live_job_training_is_refused_and_sampling_works(stopped, copy, tmp_path):
    run = copy(stopped["align"])
    before = contents(run)
    with lock.hold(RunFolder(run).lock_file):
        status, message = main.outcome([f"--workdir={run}"])
        runs.train(run, "--mode=sample", "--count=6", f"--out={tmp_path / 'out.npz'}")
    assert status == 2 and "Another job is training" in message
    assert np.load(tmp_path / "out.npz")["images"].shape == (6, 8, 8, 1)
    assert contents(run) == before


def test_repeated_non_finite_updates_stop_the_run_and_name_the_player(stopped, copy, monkeypatch):
    run, run_stage = copy(stopped["guide"]), trainer.run_stage
    before = contents(run / "checkpoints")

    def exploded(stage, start, *arguments):
        player = start.players["guide"]
        player = player._replace(params=jax.tree.map(lambda x: x * np.nan, player.params))
        return run_stage(stage, start._replace(players={"guide": player}), *arguments)

    monkeypatch.setattr(trainer, "run_stage", exploded)
    status, message = main.outcome([f"--workdir={run}", "--config.checkpoint_seconds=0"])
    assert status == 2 and "10 updates in a row of guide were not finite" in message
    assert contents(run / "checkpoints") == before


def test_an_inverse_that_is_not_finite_stops_the_run(stopped, copy, monkeypatch):
    run = copy(stopped["condition"])
    before = contents(run / "checkpoints"), (run / "model.npz").read_bytes()
    monkeypatch.setattr("cdcgen_jax.inference.bulk.Bulk.cycle_error", lambda *_: np.nan)
    status, message = main.outcome([f"--workdir={run}", "--config.checkpoint_seconds=0"])
    assert status == 2 and "the inverses of F_s and F_t are no longer finite" in message
    assert (contents(run / "checkpoints"), (run / "model.npz").read_bytes()) == before


def test_extreme_inputs_and_temperatures_give_finite_results(straight):
    model = api.load(straight.path)
    noise = np.random.default_rng(0).integers(0, 256, (8, 8, 1), np.uint8)
    images = np.stack([0 * noise, 0 * noise + 255, noise])
    for domain in ("source", "target"):
        assert np.isfinite(model.bits_per_dim(images, domain)).all()
        assert np.array_equal(model.decode(model.encode(images, domain), domain), images)
    bulk = model._bulk
    assert np.isfinite(bulk.decode(bulk.sample_latents(np.arange(90) % 3, 0, 2.0), "target")).all()


def test_the_documented_orbax_restore_works(straight, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/run-folder.md").read_text()
    shutil.copytree(straight.path, tmp_path / "runs/quickstart")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    restored, model = names["arrays"]["weights"], RunFolder(straight.path).read_model()
    assert trees.checksum(restored["F_t"]) == trees.checksum(model.weights["F_t"])
