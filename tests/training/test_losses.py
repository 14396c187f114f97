"""Each loss against a value worked out by hand from probabilities."""

from math import log, pi

import numpy as np
import pytest

from cdcgen_jax.training import losses


def scores(*probabilities):
    return np.array([log(p / (1 - p)) for p in probabilities], "f")


def test_mle():
    latents = np.array([[1.0, 0.0], [1.0, 2.0]], "f").reshape(2, 1, 2, 1)
    expected = -((-0.5 - log(2 * pi) + 3) + (-2.5 - log(2 * pi) - 1)) / 2 / 2
    assert losses.mle_loss(latents, np.array([3.0, -1.0], "f")) == pytest.approx(expected, rel=1e-5)


def test_adv_and_critic():
    expected = (log(0.9) + log(0.6)) / 2 + (log(0.8) + log(0.3)) / 2
    assert losses.adv_loss(scores(0.9, 0.6), scores(0.2, 0.7)) == pytest.approx(expected, rel=1e-5)
    assert losses.critic_loss(scores(0.9, 0.6), scores(0.2, 0.7)) == pytest.approx(-expected, rel=1e-5)
    assert losses.critic_accuracy(scores(0.9, 0.6), scores(0.2, 0.7)) == 0.75


def test_dal_and_fooling():
    assert losses.dal_loss(scores(0.25, 0.5)) == pytest.approx(log(0.125) / 2, rel=1e-5)
    assert losses.fooling_loss(scores(0.25, 0.5)) == pytest.approx(-log(0.125) / 2, rel=1e-5)
    assert losses.fooling_loss(np.array([-200.0], "f")) == pytest.approx(200)


def test_class_loss():
    logits, labels = np.log(np.array([[0.7, 0.2, 0.1], [0.1, 0.5, 0.4]], "f")) + 3, np.array([0, 2])
    assert losses.class_loss(logits, labels) == pytest.approx(-(log(0.7) + log(0.4)) / 2, rel=1e-5)
