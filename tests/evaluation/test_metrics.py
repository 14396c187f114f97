import dataclasses

import numpy as np
import pytest
import scipy.linalg

from cdcgen_jax import data
from cdcgen_jax.data.classes import NO_LABEL
from cdcgen_jax.evaluation import health, metrics, protocol, summary

RNG = np.random.default_rng(0)


def test_frechet_distance_matches_the_textbook_formula():
    a, b = RNG.normal(size=(500, 5)) @ RNG.normal(size=(5, 5)), RNG.normal(1, 2, size=(300, 5))
    cov_a, cov_b = np.cov(a.T, bias=True), np.cov(b.T, bias=True)
    expected = ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(
        cov_a + cov_b - 2 * scipy.linalg.sqrtm(cov_a @ cov_b)
    )
    assert metrics.frechet_distance(a, b) == pytest.approx(expected.real)
    assert metrics.frechet_distance(a, a) == pytest.approx(0, abs=1e-6)


def test_coverage_reaches_to_the_fifth_neighbour():
    support = np.arange(10.0)[:, None]
    assert metrics.coverage(support, np.array([[-5.0], [-5.5], [4.5], [14.5]])) == 0.5


def test_recall_exposes_a_collapse_that_precision_hides():
    real, collapsed = RNG.normal(size=(1500, 4)), RNG.normal(0, 0.05, size=(1500, 4))
    assert metrics.coverage(real, collapsed) > 0.95
    assert metrics.coverage(collapsed, real) < 0.05


def test_rows_like_copies_the_class_mix():
    labels = np.arange(30) % 3
    rows = metrics.rows_like(labels, np.array([0, 0, 0, 2]), RNG)
    assert sorted(labels[rows]) == [0, 0, 0, 2]
    assert len(set(rows)) == 4


def test_a_judge_is_never_tested_on_its_training_images():
    images = np.broadcast_to(np.arange(100, dtype=np.uint8)[:, None, None], (100, 8, 8))
    splits = protocol.evaluation_splits(data.from_arrays(images, np.arange(100) % 2), (8, 8, 1))
    train, test = (set(part.images[:, 0, 0, 0]) for part in splits[:2])
    assert (len(train), len(test), train & test, splits.unseen) == (80, 20, set(), False)


@pytest.mark.parametrize(
    ("measures", "expected"),
    [
        ({"guide_confidence": 0.99, "diversity": 0.9}, "good"),
        ({"guide_confidence": 0.99, "diversity": 0.5}, "doubtful"),
        ({"guide_confidence": 0.99, "diversity": 0.1}, "failed"),
        ({"diversity": 0.9}, "unknown"),
    ],
)
def test_the_worst_measure_decides_the_verdict(measures, expected):
    assert health.verdict(measures)["verdict"] == expected


def test_a_lacking_class_is_named():
    assert "seven" in summary.verdict_text({"verdict": "good", "reasons": [], "lacking_classes": ["seven"]})


def test_labels_on_the_test_split_alone_are_enough():
    images, labels = np.zeros((40, 8, 8), np.uint8), np.arange(40) % 2
    whole = data.from_arrays(images, labels, test_images=images, test_labels=labels)
    partly = dataclasses.replace(whole, labels=np.concatenate([np.full(40, NO_LABEL), labels]))
    splits = protocol.evaluation_splits(data.as_target(partly, ("0", "1")), (8, 8, 1))
    assert splits.labelled and splits.unseen
    assert len(splits.train.labels) == len(splits.test.labels) == 20
