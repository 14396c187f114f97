import dataclasses
import logging
import subprocess
import sys

import jax
import numpy as np
import pytest

import cdcgen_jax
from cdcgen_jax import UserError
from cdcgen_jax.inference import checks, functional
from cdcgen_jax.models.bijectors import dequantise, quantise
from tests import tiny

SOURCE, _, TARGET, LABELS = tiny.domains()


@pytest.fixture(scope="module")
def model(tiny_run):
    return cdcgen_jax.load(tiny_run)


def test_a_sample_depends_only_on_its_label_place_and_seed(model):
    labels = np.arange(5000) % 3
    many = model.sample(labels, seed=4)
    np.testing.assert_array_equal(model.sample(["zero", "one"], seed=4), many[:2])
    assert len(np.unique(many, axis=0)) == 5000
    assert (model.sample(labels[:2], seed=5) != many[:2]).any()


def test_any_batch_size_works_without_compiling_again(model, caplog):
    def use(n):
        latents = model.encode(TARGET[:n])
        outputs = [model.sample(LABELS[:n]), model.translate(SOURCE[:n]), model.predict(TARGET[:n])]
        return [len(x) for x in (*outputs, latents, model.decode(latents), model.log_prob(TARGET[:n]))]

    use(3)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for n in (0, 1, 7, 260):
            assert use(n) == [n] * 6
    assert "Compiling" not in caplog.text


def test_decode_undoes_encode_and_interpolation_joins_its_ends(model):
    np.testing.assert_array_equal(model.decode(model.encode(SOURCE, "source"), "source"), SOURCE)
    path = model.interpolate(TARGET[0], TARGET[1], steps=5)
    np.testing.assert_array_equal(path[[0, -1]], TARGET[:2])
    np.testing.assert_array_equal(model.interpolate(TARGET[:2], TARGET[1:3], steps=5)[0], path)


def test_floats_without_a_channel_axis_are_the_same_images(model):
    np.testing.assert_array_equal(model.log_prob(TARGET[..., 0] / 255), model.log_prob(TARGET))


def test_each_flow_prefers_its_own_domain(model):
    assert np.median(model.log_prob(TARGET, "target")) > np.median(model.log_prob(SOURCE, "target"))
    assert 0 < model.bits_per_dim(TARGET).mean() < 8


def test_extreme_inputs_and_temperatures_stay_finite(model):
    noise = np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8)
    odd = np.stack([noise * 0, noise * 0 + 255, noise])
    keys = functional.sample_keys(0, np.arange(300))
    hot = jax.jit(functional.sample, static_argnums=(0, 4))(
        model.networks, model.weights, np.arange(300) % 3, keys, "target", 2.0
    )
    for values in (model.encode(odd), model.log_prob(odd), model.predict_proba(odd), hot):
        assert np.isfinite(values).all()


def test_min_confidence_redraws_only_the_doubtful(model):
    labels = np.arange(300) % 3
    plain = model.sample(labels)
    confidence = model.predict_proba(plain)[np.arange(300), labels]
    bar = float(np.quantile(confidence, 0.1))
    kept = model.sample(labels, min_confidence=bar)
    assert model.predict_proba(kept)[np.arange(300), labels].min() >= bar
    np.testing.assert_array_equal(kept[confidence >= bar], plain[confidence >= bar])


def test_the_pure_functions_work_under_jit_grad_and_vmap(model):
    pixels = dequantise(SOURCE[:4])
    translate = jax.jit(
        jax.vmap(lambda x: functional.translate(model.networks, model.weights, x[None], "target")[0])
    )
    assert np.abs(quantise(translate(pixels)) - model.translate(SOURCE[:4]).astype(int)).max() <= 1
    gradient = jax.jit(
        jax.grad(lambda x: functional.log_prob(model.networks, model.weights, x, "source").sum())
    )
    assert np.isfinite(gradient(pixels)).all()
    assert np.abs(gradient(pixels)).max() > 0


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        (("cat", "dog"), ["dog", "cat"], [1, 0]),
        (("cat", "dog"), [1, 0], [1, 0]),
        (("2", "10"), [10, 2, 0, 1], [1, 0, 0, 1]),
        (("1", "2", "3"), [1, 3], [0, 2]),
        (("-1", "+", "a/b"), ["-1", "a/b"], [0, 2]),
        (("cat", "dog"), [], []),
    ],
)
def test_labels_are_names_or_indices(names, labels, expected):
    assert checks.class_indices(labels, names).tolist() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.sample(["two"]), "no class 'two'.*zero, one, seven"),
        (lambda m: m.sample([3]), "no class '3'"),
        (lambda m: m.sample([0], temperature=float("nan")), "temperature"),
        (lambda m: m.sample([0], seed=-1), "seed"),
        (lambda m: m.translate(SOURCE, to="usps"), "no domain 'usps'"),
        (lambda m: m.decode(np.zeros((2, 64))), "N×8×8×1"),
    ],
)
def test_bad_arguments_are_named(model, call, message):
    with pytest.raises(UserError, match=message):
        call(model)


def test_importing_changes_no_global_state():
    script = """
import logging, os, signal, jax, distrax, flax
state = lambda: (dict(jax.config.values), dict(os.environ), signal.getsignal(15), logging.root.handlers[:])
before = state()
from cdcgen_jax import fit, load
assert state() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_large_images_are_made_a_few_at_a_time(model):
    record = model.saved.record
    photos = {"target": dataclasses.replace(record.domains["target"], native_shape=(1000, 1500, 3))}
    large = cdcgen_jax.Model(model.saved._replace(record=dataclasses.replace(record, domains=photos)))
    parts = large.sample_parts(np.arange(3), 3, seed=0, domain="target", temperature=1, min_confidence=0)
    assert [part.images.shape for part in parts] == [(1, 1000, 1500, 3)] * 3
