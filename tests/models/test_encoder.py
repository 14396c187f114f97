import jax
import numpy as np

from cdcgen_jax.models import encoder, framing
from cdcgen_jax.training import moments


def fit(latents_by_class, components=8, rank=4):
    dim, rng = latents_by_class[0].shape[1], np.random.default_rng(0)
    latents_of = lambda c, n: latents_by_class[c][:n].astype("f")  # noqa: E731
    return moments.fit_mixture(latents_of, len(latents_by_class), dim, components, rank, rng)


def draw(mixture, label, temperature=1.0, count=4000):
    noise = encoder.draw_noise(mixture, jax.random.split(jax.random.key(0), count))
    return np.asarray(encoder.sample_mixture(mixture, np.full(count, label), noise, temperature))


def test_samples_match_each_class_s_mean_and_covariance():
    rng = np.random.default_rng(0)
    classes = [rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 12)) + shift for shift in (-2, 5)]
    mixture = fit(classes)
    for label, latents in enumerate(classes):
        samples = draw(mixture, label)
        np.testing.assert_allclose(samples.mean(0), latents.mean(0), atol=0.2)
        np.testing.assert_allclose(np.cov(samples.T), np.cov(latents.T), atol=0.1 * latents.var(0).max())


def test_two_styles_stay_apart_and_keep_their_shares():
    rng = np.random.default_rng(0)
    latents = rng.normal(0, 0.1, (400, 6)) + np.where(np.arange(400) < 100, 3, -3)[:, None]
    first = draw(fit([latents]), 0)[:, 0]
    assert np.abs(np.abs(first) - 3).max() < 1
    assert abs((first > 0).mean() - 0.25) < 0.03


def test_tiny_classes_give_finite_samples_near_their_examples():
    rng = np.random.default_rng(0)
    classes = [rng.normal(10 * c, 1, (count, 300)) for c, count in enumerate((1, 20, 500))]
    mixture = fit(classes, rank=32)
    for label in range(3):
        assert abs(draw(mixture, label, count=200).mean() - 10 * label) < 0.2
    assert draw(mixture, 1, count=200).std(0).mean() > 0.8
    assert draw(mixture, 1, temperature=0, count=200).std(0).max() < 1e-4


def test_the_mixture_shrinks_to_its_budget(monkeypatch):
    monkeypatch.setattr(moments, "MAX_MIXTURE_VALUES", 2 * 50 * 5)
    mixture = fit([np.random.default_rng(c).normal(size=(500, 50)) for c in range(2)], rank=10)
    assert mixture.factors.shape == (2, 1, 3, 50)


def test_reframing_undoes_shift_size_and_background():
    def ring(y, x, radius, paper):
        distance = np.hypot(np.arange(32)[:, None] - y, np.arange(32) - x)
        return (paper + np.exp(-(((distance / radius - 1) / 0.25) ** 2)) / 2)[None, ..., None].astype("f")

    small, large = ring(11, 19, 6, 0.4), ring(15.5, 15.5, 9, 0.0)
    assert np.abs(small - 0.4 - large).max() > 0.4
    assert np.abs(framing.reframe(small) - framing.reframe(large)).max() < 0.1
