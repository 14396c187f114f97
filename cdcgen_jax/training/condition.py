"""Stage 2: train the encoder against the critic-classifier, with the flows frozen."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, PyTree, Scalar

from cdcgen_jax.config import ConditionConfig
from cdcgen_jax.models import encoder, layers
from cdcgen_jax.models.bijectors import dequantise
from cdcgen_jax.models.networks import Networks
from cdcgen_jax.training import losses, players
from cdcgen_jax.training.stage import Batches, Examples, Metrics, Stage, State, descent_step


def condition_objective(
    networks: Networks, config: ConditionConfig, params: PyTree, frozen: PyTree, batches: Batches
) -> tuple[Scalar, Metrics]:
    """A sum whose gradient gives E and the critic-classifier those of their own objectives, and its terms.

    Without a guide, the real latents are the source's, as published. With one, they are the pseudo-labelled
    target's wherever the target has enough of the class, and C also sees the guide's view of their images.
    """
    flows = {d: networks.flow.bijector(frozen[f"F_{d}"]) for d in "st"}
    latents = {d: flows[d].forward(dequantise(batch.images)) for d, batch in batches.items()}
    real, labels = latents["s"], batches["s"].labels
    if "t" in batches:
        scarce = frozen["scarce"][labels]
        real = jnp.where(scarce[:, None, None, None], real, latents["t"])
        labels = jnp.where(scarce, labels, batches["t"].labels)
    mixture = encoder.Mixture(**frozen["mixture"])
    encoded = encoder.encode_condition(
        networks.residual, params["E"], mixture, labels, batches["s"].keys, networks.shape
    )

    def guide_view(z: Array) -> tuple[Array | None, Array | None]:
        return (
            networks.guide.apply(frozen["guide"], flows["t"].inverse(z)) if networks.guide else (None, None)
        )

    critic, (guide_logits, features) = networks.critic_classifier.apply, guide_view(encoded)
    real_scores = critic(params["C_q"], real, guide_view(real)[1])[0]
    fake_scores, fake_logits = critic(params["C_q"], *stop_gradient((encoded, features)))
    fooling_scores, fooling_logits = critic(stop_gradient(params["C_q"]), encoded, features)
    on_real = sum(
        losses.class_loss(critic(params["C_q"], z)[1], batches[d].labels) for d, z in latents.items()
    )
    metrics = {
        "L_E": losses.fooling_loss(fooling_scores),
        "L_Cr": losses.critic_loss(real_scores, fake_scores),
        "L_Cl": on_real / len(latents) + losses.class_loss(fake_logits, labels),
        "accuracy_critic": losses.critic_accuracy(real_scores, fake_scores),
    }
    total = config.beta_e * metrics["L_E"] + config.beta_cl * losses.class_loss(fooling_logits, labels)
    total += config.beta_cr * metrics["L_Cr"] + config.beta_cl * metrics["L_Cl"]
    if guide_logits is not None and config.semantic:
        metrics["semantic"] = losses.class_loss(guide_logits, labels)
        total += config.semantic * metrics["semantic"]
    return total, metrics


def fresh_players(networks: Networks, rng: np.random.Generator) -> PyTree:
    """E, whose residual starts at zero, and the critic-classifier."""
    features = layers.one_image((networks.guide.features,)) if networks.guide else None
    flat, label = layers.one_image((math.prod(networks.shape),)), np.zeros(1, np.int32)
    return {
        "E": layers.initialise(networks.residual, rng, flat, label),
        "C_q": layers.initialise(networks.critic_classifier, rng, layers.one_image(networks.shape), features),
    }


def condition_stage(
    networks: Networks, config: ConditionConfig, examples: dict[str, Examples], weights: PyTree
) -> Stage:
    """`weights` holds the flows and the mixture and, if `examples` has the target's, `guide` and `scarce`."""
    rates = {"E": config.learning_rate, "C_q": config.critic_learning_rate}
    optimisers = {name: players.adam(rate, config.steps) for name, rate in rates.items()}

    def start(rng: np.random.Generator) -> State:
        params = fresh_players(networks, rng)
        return State(np.int32(0), players.new_players(optimisers, params), {"E": params["E"]})

    frozen = {name: weights[name] for name in ("F_s", "F_t", "mixture", "guide", "scarce") if name in weights}
    objective = functools.partial(condition_objective, networks, config)
    step = functools.partial(descent_step, objective, optimisers, config.steps)
    return Stage("condition", config.steps, start, step, frozen, examples)
