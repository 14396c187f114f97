"""The guide: a classifier that learns from source labels, then teaches itself on the target.

Left alone, self-training lets a large class swallow a small one. Forcing equal shares ruins an uneven target.
So the guide first estimates the target's class shares from source labels alone. If it is unsure, self-training
leans towards equal shares for a while. After that, each class is only kept from falling far under its estimate.
Classes that the estimate hardly saw get no help: they may well be missing.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PyTree, Scalar

from cdcgen_jax import devices
from cdcgen_jax.config import AugmentConfig, GuideConfig
from cdcgen_jax.models import layers
from cdcgen_jax.models.bijectors import dequantise
from cdcgen_jax.models.classifiers import Guide
from cdcgen_jax.training import losses, players
from cdcgen_jax.training.augment import augment
from cdcgen_jax.training.stage import Batches, Examples, Metrics, Stage, State
from cdcgen_jax.training.supervised import MOMENTUM

# Spans of the stage:
SELF_TRAINING = (0.2, 0.35)
"""The weight of the pseudo-labels rises."""
SETTLING = (0.4, 0.7)
"""The pull towards equal shares and the drastic augmentation fade out, and the threshold falls to its end."""
FIRST_THRESHOLD = 0.9
ABLE_TO_TEACH = (0.74, 0.8)
"""With a mean confidence on the target under this span, self-training would only entrench mistakes."""
AT_HOME = (0.88, 0.94)
"""As its mean confidence on the target rises through this span, the guide needs less and less help."""
# Multiples of an equal share:
HARDLY_SEEN = (0.25, 0.5)
FLOOR = 0.8
# Logits:
MAX_BOOST, MAX_PENALTY, BOOST_RATE = 2.0, 2.0, 0.05
SHARE_EXAMPLES = 150
"""Running class shares look back over about this many images for each class."""


def _ramp(value: Array, span: tuple[float, float]) -> Array:
    return jnp.clip((value - span[0]) / (span[1] - span[0]), 0, 1)


def steer_shares(boost: Array, shares: Array, estimate: Array, trust: Array) -> Array:
    """Each class's logit bonus, moved so that its share of the pseudo-labels approaches its goal.

    The goal moves from equal shares to a floor under the estimate as `trust` goes from 0 to 1. The bonus is
    bounded, so it decides only doubtful images.
    """
    seen = len(estimate) * estimate
    goal = _ramp(seen, HARDLY_SEEN) * (1 - trust + trust * FLOOR * jnp.minimum(seen, 1))
    shortfall = goal - len(shares) * shares / (shares.sum() + 1e-9)
    return jnp.clip(boost + BOOST_RATE * jnp.clip(shortfall, -1, 1), -MAX_PENALTY * (1 - trust), MAX_BOOST)


def guide_step(
    guide: Guide,
    config: GuideConfig,
    augmentation: AugmentConfig,
    optimiser: optax.GradientTransformation,
    state: State,
    _: PyTree,
    batches: Batches,
) -> tuple[State, Metrics]:
    source, target, statistics = batches["s"], batches["t"], state.statistics
    done = state.step / config.steps
    early, settled = done <= SELF_TRAINING[0], _ramp(done, SETTLING)

    # The averaged weights label clean target images; the live ones must agree on augmented images.
    logits = guide.apply(state.averaged["guide"], dequantise(target.images))[0]
    plain, boosted = jax.nn.softmax(logits), jax.nn.softmax(logits + statistics["boost"])
    threshold = settled * config.threshold + (1 - settled) * max(config.threshold, FIRST_THRESHOLD)
    confidence, likeliest = boosted.max(-1, keepdims=True), jax.nn.one_hot(boosted.argmax(-1), guide.classes)
    # While many images are doubtful they keep their probabilities, or easy classes would squeeze out hard ones.
    at_home = _ramp(statistics["confidence"], AT_HOME)
    pseudo_labels = jnp.where(confidence > threshold, likeliest, (1 - at_home) * plain)
    images = jnp.concatenate([source.images, target.images])
    keys = jnp.concatenate([source.keys, target.keys])
    pixels = augment(augmentation, keys, dequantise(images), 1 - settled * at_home)
    able = _ramp(jnp.maximum(statistics["confidence"], statistics["early_confidence"]), ABLE_TO_TEACH)
    self_weight = _ramp(done, SELF_TRAINING) * able

    def objective(params: PyTree) -> tuple[Scalar, Metrics]:
        on_source, on_target = jnp.split(guide.apply(params["guide"], pixels)[0], 2)
        loss = losses.class_loss(on_source, source.labels)
        self_loss = optax.softmax_cross_entropy(on_target, pseudo_labels).mean()
        metrics = {"loss": loss, "self_loss": self_loss, "confidence": confidence.mean()}
        return loss + self_weight * self_loss, metrics

    moved, metrics = players.descend({"guide": optimiser}, state.players, objective)

    seen, taken = devices.mean_over_devices((plain.mean(0), likeliest.mean(0)))
    rate = min(len(logits) * jax.device_count() / (SHARE_EXAMPLES * guide.classes), 0.5)
    shares = optax.incremental_update(taken, statistics["shares"], rate)
    averaged = players.average(state.averaged["guide"], moved["guide"].params, state.step, config.steps)
    before_self_training = optax.tree.where(early, averaged, state.averaged["early_guide"])
    # An estimate made with confidence is trusted from the start.
    trust = jnp.maximum(settled, _ramp(statistics["early_confidence"], AT_HOME))
    statistics = {
        "early_confidence": jnp.where(early, statistics["confidence"], statistics["early_confidence"]),
        "estimate": optax.incremental_update(seen, statistics["estimate"], rate * early),
        "shares": shares,
        "confidence": optax.incremental_update(metrics["confidence"], statistics["confidence"], rate),
        "boost": steer_shares(statistics["boost"], shares, statistics["estimate"], trust) * ~early,
    }
    return State(
        state.step + 1, moved, {"guide": averaged, "early_guide": before_self_training}, statistics
    ), metrics


def guide_stage(
    guide: Guide, config: GuideConfig, augmentation: AugmentConfig, source: Examples, target: Examples
) -> Stage:
    optimiser = players.adam(config.learning_rate, config.steps, MOMENTUM)

    def start(rng: np.random.Generator) -> State:
        params = layers.initialise(guide, rng, layers.one_image(source.images.shape[1:]))
        equal = np.full(guide.classes, 1 / guide.classes, np.float32)
        statistics = {"estimate": equal, "shares": equal, "boost": 0 * equal}
        statistics |= {"confidence": equal[0], "early_confidence": equal[0]}
        averaged = {"guide": params, "early_guide": params}
        return State(np.int32(0), {"guide": players.new_player(optimiser, params)}, averaged, statistics)

    step = functools.partial(guide_step, guide, config, augmentation, optimiser)
    return Stage("guide", config.steps, start, step, {}, {"s": source, "t": target})
