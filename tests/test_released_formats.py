"""A run and an export of each released format version must open in every later release."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import cdcgen_jax
from cdcgen_jax.run import trees
from cdcgen_jax.run.checkpoints import Checkpoints
from cdcgen_jax.run.folder import RunFolder
from tests import tiny

FORMATS = sorted((Path(__file__).parent / "fixtures").glob("format_*"))
pytestmark = pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)


def assert_same_images(found, expected):
    assert np.abs(np.asarray(found, int) - expected).max() <= 1


@pytest.mark.parametrize("kind", ["run", "export"])
def test_the_model_gives_what_it_gave_then(stored, kind):
    model, then = cdcgen_jax.load(stored / kind), np.load(stored / "expected.npz")
    assert model.class_names == tiny.CLASS_NAMES
    assert_same_images(model.sample(then["labels"], seed=1), then["samples"])
    assert_same_images(model.translate(then["samples"], to="source"), then["translations"])
    np.testing.assert_allclose(model.predict_proba(then["samples"]), then["probabilities"], atol=1e-3)


def test_the_sampler_runs(stored):
    sampler = jax.export.deserialize(bytearray((stored / "export/sampler.jax").read_bytes()))
    then = np.load(stored / "expected.npz")
    assert_same_images(sampler.call(then["labels"], np.uint32(1), np.float32(1)), then["samples"])


def test_the_run_resumes_from_its_checkpoints(stored, tmp_path):
    """It goes on from the middle of stage 2, on data that must still have its stored fingerprint."""
    folder = RunFolder(shutil.copytree(stored / "run", tmp_path / "run"))
    then = folder.read_model()
    last = Checkpoints(folder.checkpoints, read_only=True).latest()
    assert trees.checksum(last.weights["F_t"]) == trees.checksum(then.weights["F_t"])
    shutil.rmtree(folder.checkpoints / str(last.step))
    folder.model_file.unlink()
    model = cdcgen_jax.fit(*tiny.domains()[:3], class_names=tiny.CLASS_NAMES, workdir=folder.path)
    assert (model.saved.finished, model.saved.step) == (True, then.step)
    assert trees.checksum(model.weights["F_t"]) == trees.checksum(then.weights["F_t"])
