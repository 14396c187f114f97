"""Each stage differentiates one sum. Every player's share of that gradient must be its own objective's."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from cdcgen_jax import config as configs
from cdcgen_jax.models import encoder
from cdcgen_jax.models.bijectors import dequantise
from cdcgen_jax.models.networks import build_networks
from cdcgen_jax.pipeline.rehearsal import untrained_stages
from cdcgen_jax.training import align, condition, moments, players
from cdcgen_jax.training.augment import mild
from cdcgen_jax.training.loop import run_stage
from cdcgen_jax.training.stage import Examples, draw_batches
from tests import tiny

WEIGHTS = {"align.lambda_s": 0.7, "align.lambda_t": 1.9, "align.gamma_s": 0.3, "align.gamma_t": 1.1}
WEIGHTS |= {"condition.beta_e": 0.6, "condition.beta_cr": 1.3, "condition.beta_cl": 2.1}
SETTINGS = tiny.SETTINGS | {"image_size": 8, "channels": 1, "flow.couplings": 1, "guide.enabled": False}
PAPER = configs.from_dict(SETTINGS | WEIGHTS)


def log_c(scores):
    return jnp.log(jax.nn.sigmoid(scores)).mean()


def log_not_c(scores):
    return jnp.log(1 - jax.nn.sigmoid(scores)).mean()


def log_q(logits, labels):
    return jax.nn.log_softmax(logits)[jnp.arange(len(labels)), labels].mean()


def perturbed_stage(config, name):
    source, labels, target, target_labels = tiny.domains()
    stages = untrained_stages(config, 3, Examples(source, labels), Examples(target, target_labels))
    stage, rng = next(s for s in stages if s.name == name), np.random.default_rng(0)
    params = {name: player.params for name, player in stage.start(rng).players.items()}
    params = jax.tree.map(lambda x: x + rng.normal(0, 0.02, x.shape).astype("f"), params)
    return stage, params, draw_batches(stage, 0, 8, 0)


def assert_own_gradients(summed, objectives, params, owners):
    actual, expected = jax.jit(lambda p: (jax.grad(summed)(p), [jax.grad(f)(p) for f in objectives]))(params)
    for name, owner in owners.items():
        wanted = ravel_pytree(expected[owner][name])[0]
        assert np.abs(wanted).max() > 1e-3
        np.testing.assert_allclose(ravel_pytree(actual[name])[0], wanted, atol=2e-3 * np.abs(wanted).max())


@pytest.mark.parametrize("guided", [False, True])
def test_stage_1_players_descend_their_own_objectives(guided):
    config = configs.from_dict({"guide.enabled": guided, "align.semantic": 0.4}, PAPER)
    networks, (stage, params, batches) = build_networks(config, 3), perturbed_stage(config, "align")
    x, c = {d: dequantise(b.images) for d, b in batches.items()}, {d: b.labels for d, b in batches.items()}

    varied = {d: x[d][:3, ::-1] for d in "st"}
    inputs = {d: align.Inputs(x[d], c[d], varied[d], c[d][:3]) for d in "st"}

    def written_out(p):
        flow = {d: networks.flow.bijector(p[f"F_{d}"]) for d in "st"}
        flows, critics = 0, 0
        for d, o, weight, gamma in (("s", "t", 0.7, 0.3), ("t", "s", 1.9, 1.1)):
            z, log_det = flow[d].forward_and_log_det(x[d])
            mle = -(jax.scipy.stats.norm.logpdf(z).sum((1, 2, 3)) + log_det).mean() / 64
            translated = flow[o].inverse(z)
            real = networks.image_critic.apply(p[f"C_{o}"], x[o], c[o])
            fake = networks.image_critic.apply(p[f"C_{o}"], translated, c[d])
            is_source = networks.domain_classifier.apply(p["C_DAL"], z, c[d])
            log_domain = {"s": log_c(is_source), "t": log_not_c(is_source)}
            flows += weight * mle - log_c(fake) - gamma * log_domain[o]
            if guided:
                both = jnp.concatenate([translated, flow[o].inverse(flow[d].forward(varied[d]))])
                logits = networks.guide.apply(stage.frozen, both)[0]
                flows -= 0.4 * log_q(logits / 2, np.concatenate([c[d], c[d][:3]]))
            critics -= log_c(real) + log_not_c(fake) + gamma * log_domain[d]
        return flows, critics

    assert_own_gradients(
        lambda p: align.align_objective(networks, config.align, p, stage.frozen, inputs)[0],
        [lambda p: written_out(p)[0], lambda p: written_out(p)[1]],
        params,
        {"F_s": 0, "F_t": 0, "C_s": 1, "C_t": 1, "C_DAL": 1},
    )


def test_varied_images_stay_in_their_domain_and_follow_the_augmentation_settings():
    batch = perturbed_stage(PAPER, "align")[2]["s"]
    still = configs.AugmentConfig(zoom=0, rotation=0, shear=0, shift=0, elastic=0, intensity=0)
    inputs = jax.jit(align.domain_inputs, static_argnums=1)
    unchanged, changed = (inputs(batch, mild(settings)) for settings in (still, PAPER.augment))
    np.testing.assert_allclose(unchanged.varied, unchanged.pixels[::2], atol=1e-5)
    np.testing.assert_array_equal(changed.varied_labels, batch.labels[::2])
    np.testing.assert_array_equal(changed.pixels, unchanged.pixels)
    assert 0.02 < np.abs(changed.varied - changed.pixels[::2]).mean() < 0.25


def test_stage_2_players_descend_the_published_objectives():
    networks, (stage, params, batches) = build_networks(PAPER, 3), perturbed_stage(PAPER, "condition")
    batch, mixture = batches["s"], encoder.Mixture(**stage.frozen["mixture"])

    def written_out(p):
        z = networks.flow.bijector(stage.frozen["F_s"]).forward(dequantise(batch.images))
        z_star = encoder.encode_condition(
            networks.residual, p["E"], mixture, batch.labels, batch.keys, (8, 8, 1)
        )
        (real, q_real), (fake, q_fake) = (networks.critic_classifier.apply(p["C_q"], v) for v in (z, z_star))
        l_cr, l_cl = (
            -log_c(real) - log_not_c(fake),
            -log_q(q_real, batch.labels) - log_q(q_fake, batch.labels),
        )
        return -0.6 * log_c(fake) - 2.1 * log_q(q_fake, batch.labels), 1.3 * l_cr + 2.1 * l_cl

    assert_own_gradients(
        lambda p: condition.condition_objective(networks, PAPER.condition, p, stage.frozen, batches)[0],
        [lambda p: written_out(p)[0], lambda p: written_out(p)[1]],
        params,
        {"E": 0, "C_q": 1},
    )


def test_updating_one_player_leaves_the_others_untouched():
    optimisers = {name: players.adam(0.1, 10) for name in ("moved", "idle", "broken")}
    before = players.new_players(optimisers, {name: {"w": np.ones(3, "f")} for name in optimisers})
    objective = lambda p: (1e6 * p["moved"]["w"].sum() + jnp.nan * p["broken"]["w"].sum(), {})  # noqa: E731
    after, _ = players.descend(optimisers, before, objective)
    np.testing.assert_allclose(after["moved"].params["w"], 0.9, rtol=1e-4)
    np.testing.assert_array_equal(after["idle"].params["w"], 1)
    assert optax.tree.allclose(after["broken"][:2], before["broken"][:2], rtol=0, atol=0)
    assert [int(after[name].skipped) for name in optimisers] == [0, 0, 1]


def test_stage_2_learns_the_classes_from_random_weights_on_an_easy_latent():
    """The untrained flow is little more than a logit, so three grey levels make three tight clusters."""
    config = configs.from_dict(
        SETTINGS
        | {
            "condition.steps": 800,
            "condition.learning_rate": 3e-3,
            "condition.beta_cl": 1,
            "condition.width": 64,
        }
    )
    rng, networks, labels = np.random.default_rng(0), build_networks(config, 3), np.arange(300) % 3
    images = (
        rng.normal(40 + 88 * labels[:, None, None, None], 15, (300, 8, 8, 1)).clip(1, 254).astype(np.uint8)
    )
    flow, mixture = networks.flow.init(rng), moments.standard_mixture(3, 64)
    weights = {"F_s": flow, "F_t": flow, "mixture": mixture._asdict()}
    stage = condition.condition_stage(networks, config.condition, {"s": Examples(images, labels)}, weights)
    start = stage.start(rng)
    for pause in run_stage(stage, start, 0, 32):
        end = pause.state()

    def accuracy(state):
        keys = jax.random.split(jax.random.key(0), 300)
        latents = encoder.encode_condition(
            networks.residual, state.averaged["E"], mixture, labels, keys, (8, 8, 1)
        )
        grey = 256 * networks.flow.bijector(flow).inverse(latents).mean((1, 2, 3))
        return (np.digitize(grey, [100, 156]) == labels).mean()

    assert accuracy(start) < 0.45
    assert accuracy(end) > 0.9
