import dataclasses

import jax
import numpy as np
import pytest

from cdcgen_jax.config import AugmentConfig, from_dict
from cdcgen_jax.models import layers
from cdcgen_jax.models.networks import build_guide
from cdcgen_jax.training import guide
from cdcgen_jax.training.augment import augment

NOTHING = AugmentConfig(**{field.name: 0.0 for field in dataclasses.fields(AugmentConfig)})
IMAGES = np.random.default_rng(0).uniform(size=(16, 8, 12, 3)).astype("f")
KEYS = jax.random.split(jax.random.key(0), 16)


def test_augmentation_can_be_turned_off():
    np.testing.assert_allclose(jax.jit(augment, static_argnums=0)(NOTHING, KEYS, IMAGES), IMAGES, atol=1e-5)


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(AugmentConfig)])
def test_each_augmentation_acts_alone(name):
    config = dataclasses.replace(NOTHING, **{name: getattr(AugmentConfig(), name) * 2})
    changed = jax.jit(augment, static_argnums=0)(config, KEYS, IMAGES)
    assert np.isfinite(changed).all()
    assert np.abs(changed - IMAGES).max() > 0.05


def steady_boost(shares, estimate, trust):
    boost = np.zeros(len(shares), "f")
    for _ in range(300):
        boost = guide.steer_shares(boost, np.array(shares), np.array(estimate), trust)
    return np.asarray(boost)


def test_a_starving_class_is_helped_and_a_missing_one_is_not():
    boost = steady_boost([0.7, 0.3, 0.0, 0.0], estimate=[0.45, 0.3, 0.23, 0.02], trust=1.0)
    np.testing.assert_allclose(boost, [0, 0, guide.MAX_BOOST, 0])


def test_an_uneven_target_is_left_alone_in_the_end():
    shares = [0.5, 0.25, 0.15, 0.1]
    assert steady_boost(shares, shares, trust=0.0)[2] > 0
    np.testing.assert_array_equal(steady_boost(shares, shares, trust=1.0), 0)


@pytest.mark.parametrize("colour", [0.0, 0.5])
def test_the_guide_sees_mean_colour_only_where_colour_is_not_varied(colour):
    network = build_guide(from_dict({"guide.width": 4, "augment.colour": colour}), 2)
    params = layers.initialise(network, np.random.default_rng(0), IMAGES)
    plain, tinted = (
        jax.jit(network.apply)(params, IMAGES / 2 + np.float32([red, 0, 0]))[0] for red in (0, 0.4)
    )
    assert (np.abs(plain - tinted).max() > 0.01) == (colour == 0)
