"""A short run on real digits."""

import json
import shutil

import jax
import numpy as np
import pytest

import cdcgen_jax
from cdcgen_jax.evaluation import health
from cdcgen_jax.inference.bulk import Bulk
from tests import tiny


def test_a_short_run_learns_far_above_chance(tiny_run):
    results = json.loads((tiny_run / "eval.json").read_text())
    assert results["conditional_accuracy"] > 0.85
    assert results["trained_on"]["synthetic"] > 0.85 > results["trained_on"]["source"]
    assert results["label_accuracy"]["guide"] > 0.85
    assert results["cycle_error"] < 0.5
    assert results["health"]["encoder_mismatch"]["end"] <= results["health"]["encoder_mismatch"]["start"]


@pytest.mark.parametrize("labels", ["shuffled", "none"])
def test_target_labels_change_no_weight(tiny_run, tmp_path, labels):
    """This also shows that `fit` and the command line train alike."""
    source, source_labels, target, target_labels = tiny.domains()
    model = cdcgen_jax.fit(
        source,
        source_labels,
        target,
        class_names=tiny.CLASS_NAMES,
        target_labels=np.random.default_rng(0).permutation(target_labels) if labels == "shuffled" else None,
        config=tiny.SETTINGS,
        workdir=tmp_path,
    )
    jax.tree.map(np.testing.assert_array_equal, model.weights, cdcgen_jax.load(tiny_run).weights)
    results = json.loads((tmp_path / "eval.json").read_text())
    assert results["health"] == json.loads((tiny_run / "eval.json").read_text())["health"]
    assert (
        results["label_accuracy"]["guide"] < 0.6 if labels == "shuffled" else "label_accuracy" not in results
    )


def test_health_names_the_class_that_the_images_lack(tiny_run):
    model, (_, _, target, labels) = cdcgen_jax.load(tiny_run), tiny.domains()
    measures = health.measure_health(
        Bulk(model.networks, model.weights), target[labels != 0], model.class_names, []
    )
    assert measures["lacking_classes"] == ["zero"]


def test_the_published_objective_trains_a_colour_pair_of_unlike_sizes():
    source, labels, target, _ = tiny.domains()
    colour = (np.pad(255 - target, ((0, 0), (0, 0), (2, 3), (0, 0))) * [1, 0.5, 0]).astype(np.uint8)
    settings = tiny.SETTINGS | {"guide.enabled": False, "eval.enabled": False, "flow.couplings": 1}
    model = cdcgen_jax.fit(source, labels * 10 + 1, colour, config=settings)
    assert model.networks.shape == (8, 12, 3)
    assert "guide" not in model.weights
    assert model.sample([1, 21]).shape == (2, 8, 13, 3)
    assert model.translate(colour[:2], to="source").shape == (2, 8, 8, 1)
    assert (model.predict(source, domain="source") == labels * 10 + 1).mean() > 0.7


def test_a_few_images_are_enough_and_too_few_are_refused(tmp_path):
    source, labels, target, target_labels = tiny.domains()
    with pytest.raises(cdcgen_jax.UserError, match="3 training images, and at least 10"):
        cdcgen_jax.fit(source, labels, target[:3])
    few = {"target_labels": target_labels[:10], "config": tiny.SETTINGS, "workdir": tmp_path}
    cdcgen_jax.fit(source[:30], labels[:30], target[:10], **few)
    assert json.loads((tmp_path / "eval.json").read_text())["source_conditional_accuracy"] > 0.6


def test_a_rerun_evaluates_new_labels_and_warns_of_a_bad_verdict(tiny_run, tmp_path, caplog, monkeypatch):
    source, labels, target, target_labels = tiny.domains()
    run = shutil.copytree(tiny_run, tmp_path / "run")
    monkeypatch.setitem(health.LIMITS, "diversity", (9, 9, "made to fail"))
    swapped = {"class_names": tiny.CLASS_NAMES, "target_labels": (target_labels + 1) % 3}
    cdcgen_jax.fit(source, labels, target, workdir=run, **swapped)
    assert json.loads((run / "eval.json").read_text())["label_accuracy"]["guide"] < 0.2
    assert "made to fail" in caplog.text


def test_names_for_labels_that_are_no_indices_are_refused():
    source, labels, target, _ = tiny.domains()
    with pytest.raises(cdcgen_jax.UserError, match="from 0 to 2"):
        cdcgen_jax.fit(source, labels + 1, target, class_names=tiny.CLASS_NAMES)
