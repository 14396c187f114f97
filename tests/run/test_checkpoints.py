import json
import os
import shutil

import numpy as np
import pytest

from cdcgen_jax.errors import UserError
from cdcgen_jax.run import files
from cdcgen_jax.run.checkpoints import KEEP, Checkpoint, Checkpoints


def weights(step):
    return {"F_s": {"kernel": np.random.default_rng(step).random(5000, np.float32)}}


@pytest.fixture
def folder(tmp_path):
    checkpoints = Checkpoints(files.as_path(tmp_path))
    for step in (10, 20):
        checkpoints.save(Checkpoint(step, weights(step), {"step": np.int32(step)}))
    return tmp_path


def latest(folder, **options):
    return Checkpoints(files.as_path(folder), **options).latest()


def every_file(step):
    return [path for path in step.rglob("*") if path.is_file()]


def flip_a_bit(step):
    largest = max(every_file(step), key=lambda path: path.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)


DAMAGE = {
    "one bit": flip_a_bit,
    "emptied files": lambda step: [os.truncate(path, 0) for path in every_file(step)],
    "garbled files": lambda step: [path.write_bytes(b"\xff{" * 9) for path in every_file(step)],
    "no arrays": lambda step: shutil.rmtree(step / "arrays"),
    "no files": lambda step: [path.unlink() for path in every_file(step)],
    "not committed": lambda step: step.rename(f"{step}.orbax-checkpoint-tmp"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_last_good_checkpoint_is_used_and_the_damaged_step_can_be_saved_again(folder, damage):
    DAMAGE[damage](folder / "20")
    checkpoints = Checkpoints(files.as_path(folder))
    found = checkpoints.latest()
    assert (found.step, found.state["step"]) == (10, 10)
    assert np.array_equal(found.weights["F_s"]["kernel"], weights(10)["F_s"]["kernel"])
    checkpoints.save(Checkpoint(20, weights(20), None))
    assert latest(folder).step == 20


def test_a_reader_deletes_nothing(folder):
    flip_a_bit(folder / "20")
    assert latest(folder, read_only=True).step == 10
    assert (folder / "20").exists()


def test_without_any_sound_checkpoint_nothing_is_deleted(folder):
    for step in folder.iterdir():
        flip_a_bit(step)
    with pytest.raises(UserError, match="No checkpoint in .* can be read"):
        latest(folder)
    assert sorted(os.listdir(folder)) == ["10", "20"]


def test_only_the_newest_are_kept(folder):
    checkpoints = Checkpoints(files.as_path(folder))
    for step in (30, 40):
        checkpoints.save(Checkpoint(step, weights(step), None))
    assert sorted(os.listdir(folder)) == ["10", "20", "30", "40"][-KEEP:]


def test_an_unknown_format_version_is_not_taken_for_damage(folder):
    meta = folder / "20/meta/metadata"
    meta.write_text(json.dumps(json.loads(meta.read_text()) | {"format_version": 2}))
    with pytest.raises(UserError, match="has format version 2"):
        latest(folder)
    assert meta.exists()
