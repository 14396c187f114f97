"""Whether stage 2 improved on its starting point, judged without a target label."""

import logging

import jax
import numpy as np
from jaxtyping import PyTree

from cdcgen_jax import hosts
from cdcgen_jax.evaluation.metrics import frechet_distance
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.models.layers import ZERO
from cdcgen_jax.models.networks import Networks
from cdcgen_jax.training.stage import Examples

SAMPLES = 4000
STRENGTHS = (0.0, 0.5, 1.0)
log = logging.getLogger("cdcgen")


def _with_strength(residual: PyTree, strength: float) -> PyTree:
    last = jax.tree.map(lambda x: x * np.float32(strength), residual["params"][ZERO])
    return {"params": residual["params"] | {ZERO: last}}


def best_encoder(networks: Networks, weights: PyTree, target: Examples) -> PyTree:
    """`E` at the strength with the lowest mismatch, and `encoder_check`: the mismatch before and after.

    The mismatch is the share of samples that the guide puts in another class than the one requested, plus
    their Fréchet distance from real target images in the guide's features, over the real features' variance.
    Strength 0 is the starting point, so the encoder never ends worse than it began.
    """
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(target.rows)[:SAMPLES])
    real = Bulk(networks, weights).guide(target.images[rows])[1]
    labels = np.resize(target.labels[rows], SAMPLES // len(rows) * len(rows))

    def mismatch(residual: PyTree) -> float:
        bulk = Bulk(networks, weights | {"E": residual})
        probabilities, features = bulk.guide(bulk.sample(labels, "target", seed=1))
        distance = frechet_distance(features, real) / (real.var(0).sum() + 1e-9)
        return float((probabilities.argmax(-1) != labels).mean() + distance)

    candidates = [_with_strength(weights["E"], strength) for strength in STRENGTHS]
    mismatches = hosts.from_lead(np.array([mismatch(residual) for residual in candidates], np.float32))
    best = int(np.argmin(mismatches))
    log.info("Stage 2 took the encoder's mismatch from %.4f to %.4f.", mismatches[0], mismatches[best])
    return {"E": candidates[best], "encoder_check": mismatches[[0, best]]}
