"""The paper's equations, one function each. A score is a critic's logit: C(x) = sigmoid(score)."""

import math

import jax
import optax
from jaxtyping import Array, Float, Scalar

from cdcgen_jax.models.critics import Scores
from cdcgen_jax.models.flow import log_density
from cdcgen_jax.models.layers import Images, Labels, Logits


def mle_loss(latents: Images, log_det: Float[Array, " batch"]) -> Scalar:
    """MLE_d = −E[log N(F_d(x)) + log|det ∂F_d/∂x|] / D, in nats a dimension."""
    return -log_density(latents, log_det).mean() / math.prod(latents.shape[1:])


def adv_loss(real: Scores, translated: Scores) -> Scalar:
    """ADV_d = E[log C_d(x_d)] + E[log(1 − C_d(F_d⁻¹(F_o(x_o))))], which C_d ascends."""
    return jax.nn.log_sigmoid(real).mean() + jax.nn.log_sigmoid(-translated).mean()


def dal_loss(own_domain: Scores) -> Scalar:
    """DAL_d = E[log C_DAL(d | F_d(x_d))], which C_DAL ascends. `own_domain` is the logit of d."""
    return jax.nn.log_sigmoid(own_domain).mean()


def fooling_loss(scores: Scores) -> Scalar:
    """−E[log C(x)]: L_E, and the non-saturating forms of ADV_d and DAL_d that the flows descend."""
    return -jax.nn.log_sigmoid(scores).mean()


def critic_loss(real: Scores, encoded: Scores) -> Scalar:
    """L_Cr = −E[log C(z)] − E[log(1 − C(z*))]."""
    return -adv_loss(real, encoded)


def class_loss(logits: Logits, labels: Labels) -> Scalar:
    """−E[log q(c | z)]: each half of L_Cl and, with the guide's logits, semantic consistency."""
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def critic_accuracy(real: Scores, fake: Scores) -> Scalar:
    """One half when the critic cannot tell them apart."""
    return ((real > 0).mean() + (fake <= 0).mean()) / 2
