"""Stage 1: align the two flows in one latent space. Five players move at once on one forward pass."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, PyTree, Scalar

from cdcgen_jax.config import AlignConfig, AugmentConfig
from cdcgen_jax.models import framing, layers
from cdcgen_jax.models.bijectors import Logit, dequantise
from cdcgen_jax.models.networks import Networks
from cdcgen_jax.training import losses, players
from cdcgen_jax.training.augment import augment, mild
from cdcgen_jax.training.stage import Batch, Batches, Examples, Metrics, Stage, State, Step, descent_step

FLOWS = ("F_s", "F_t")
PLAYERS = (*FLOWS, "C_s", "C_t", "C_DAL")
ZOOM_IMAGES = 512
MAX_ZOOM = 0.4
SEMANTIC_TEMPERATURE = 2.0
"""Asks for a wide margin: a translation that barely convinces the guide seldom convinces anyone else."""
VARY_EVERY = 2


class Inputs(NamedTuple):
    """One domain's batch, and varied copies of some of it, which only semantic consistency sees.

    Without them the flows learn to keep the class of the training images, and not that of unusual new ones.
    """

    pixels: Array
    labels: Array
    varied: Array
    varied_labels: Array


def noisy_pixels(batch: Batch) -> Array:
    """Uniform dequantisation."""
    noise = jax.vmap(lambda key: jax.random.uniform(key, batch.images.shape[1:]))(batch.keys)
    return dequantise(batch.images, noise)


def domain_inputs(batch: Batch, variation: AugmentConfig | None) -> Inputs:
    pixels = noisy_pixels(batch)
    if variation is None:
        return Inputs(pixels, batch.labels, pixels[:0], batch.labels[:0])
    varied = augment(variation, batch.keys[::VARY_EVERY], pixels[::VARY_EVERY])
    return Inputs(pixels, batch.labels, varied, batch.labels[::VARY_EVERY])


def align_objective(
    networks: Networks,
    config: AlignConfig,
    params: PyTree,
    guide: PyTree,
    inputs: dict[str, Inputs],
) -> tuple[Scalar, Metrics]:
    """A sum whose gradient gives each player that of its own objective, and the terms in it.

    A critic scores each fake twice, once with the critic held still and once with the fake held still.
    The two forward passes are identical, so the compiler keeps one.
    """
    held = stop_gradient(params)
    image_critic, domain_classifier = networks.image_critic.apply, networks.domain_classifier.apply
    flows = {d: networks.flow.bijector(params[f"F_{d}"]) for d in "st"}
    total, metrics = jnp.zeros(()), {}
    for d, o, sign, weight, gamma in (
        ("s", "t", 1, config.lambda_s, config.gamma_s),
        ("t", "s", -1, config.lambda_t, config.gamma_t),
    ):
        pixels, labels, varied, varied_labels = inputs[d]
        all_latents, log_det = flows[d].forward_and_log_det(jnp.concatenate([pixels, varied]))
        all_translated = flows[o].inverse(all_latents)
        latents, log_det, translated = (x[: len(pixels)] for x in (all_latents, log_det, all_translated))
        metrics[f"mle_{d}"] = losses.mle_loss(latents, log_det)
        total += weight * metrics[f"mle_{d}"]

        if gamma:
            own_domain = sign * domain_classifier(params["C_DAL"], stop_gradient(latents), labels)
            other_domain = -sign * domain_classifier(held["C_DAL"], latents, labels)
            metrics[f"dal_{d}"] = losses.dal_loss(own_domain)
            metrics[f"accuracy_dal_{d}"] = (own_domain > 0).mean()
            total += gamma * (losses.fooling_loss(other_domain) - metrics[f"dal_{d}"])

        if config.adversarial:
            real = image_critic(params[f"C_{o}"], inputs[o].pixels, inputs[o].labels)
            fake = image_critic(params[f"C_{o}"], stop_gradient(translated), labels)
            fooling = losses.fooling_loss(image_critic(held[f"C_{o}"], translated, labels))
            metrics[f"adv_{o}"] = losses.adv_loss(real, fake)
            metrics[f"accuracy_{o}"] = losses.critic_accuracy(real, fake)
            total += config.adversarial * (fooling - metrics[f"adv_{o}"])

        if networks.guide and config.semantic:
            logits = networks.guide.apply(guide, all_translated)[0] / SEMANTIC_TEMPERATURE
            metrics[f"semantic_{o}"] = losses.class_loss(logits, jnp.concatenate([labels, varied_labels]))
            total += config.semantic * metrics[f"semantic_{o}"]
    return total, metrics


@functools.cache
def _recipe(
    networks: Networks, config: AlignConfig, augmentation: AugmentConfig
) -> tuple[players.Optimisers, Step]:
    """Stages with one recipe get the very same step function, which is then compiled once."""
    rates = {name: config.learning_rate if name in FLOWS else config.critic_learning_rate for name in PLAYERS}
    optimisers = {name: players.adam(rate, config.steps) for name, rate in rates.items()}
    variation = mild(augmentation) if networks.guide and config.semantic else None

    def objective(params: PyTree, guide: PyTree, batches: Batches) -> tuple[Scalar, Metrics]:
        inputs = {d: domain_inputs(batch, variation) for d, batch in batches.items()}
        return align_objective(networks, config, params, guide, inputs)

    return optimisers, functools.partial(descent_step, objective, optimisers, config.steps)


@jax.jit
def matching_zoom(source: Array, target: Array) -> dict[str, Array]:
    """The zoom that gives the source's subjects the usual size of the target's."""
    source_spread, target_spread = (jnp.median(framing.edge_moments(x)[1], 0) for x in (source, target))
    return {
        "amounts": jnp.clip(jnp.log(target_spread / source_spread), -MAX_ZOOM, MAX_ZOOM),
        "background": framing.background(Logit().forward(source)).mean((0, 1, 2)),
    }


def align_stage(
    networks: Networks,
    config: AlignConfig,
    augmentation: AugmentConfig,
    source: Examples,
    target: Examples,
    weights: PyTree,
) -> Stage:
    """`weights` holds the guide, if there is one, and any players to start from."""
    optimisers, step = _recipe(networks, config, augmentation)

    def start(rng: np.random.Generator) -> State:
        example = layers.one_image(networks.shape), np.zeros(1, np.int32)
        # The flows start alike, so that translation starts as nothing but a zoom.
        fresh = dict.fromkeys(FLOWS, networks.flow.init(rng))
        pixels = (dequantise(d.images[rng.choice(len(d.images), ZOOM_IMAGES)]) for d in (source, target))
        fresh["F_s"] = fresh["F_s"] | {"zoom": jax.device_get(matching_zoom(*pixels))}
        fresh |= {name: layers.initialise(networks.image_critic, rng, *example) for name in ("C_s", "C_t")}
        fresh["C_DAL"] = layers.initialise(networks.domain_classifier, rng, *example)
        params = {name: weights.get(name, fresh[name]) for name in PLAYERS}
        return State(
            np.int32(0), players.new_players(optimisers, params), {name: params[name] for name in FLOWS}
        )

    return Stage("align", config.steps, start, step, weights.get("guide", {}), {"s": source, "t": target})
