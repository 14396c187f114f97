"""Which latents each class's encoder imitates, and the moment-matched start that they give."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from cdcgen_jax.config import ConditionConfig
from cdcgen_jax.evaluation.health import LACKING
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.training import moments
from cdcgen_jax.training.stage import Examples

ENOUGH = 40
"""A class with fewer confident target images than this is scarce, and borrows source latents.
So is one that the target seems to lack, whose few images are probably mistakes."""
CONFIDENT = 0.9


class Imitated(NamedTuple):
    source: Examples
    target: Examples | None
    """The target images whose pseudo-labels the guide is confident of. None without a guide."""

    def scarce(self, classes: int) -> np.ndarray:
        if self.target is None:
            return np.ones(classes, bool)
        counts = np.bincount(self.target.labels[self.target.rows], minlength=classes)
        return counts < max(ENOUGH, LACKING * counts.mean())


def confident_examples(target: Examples, confidence: np.ndarray) -> Examples:
    """A class keeps at least its more confident half, so that a hard class is not left empty."""
    keep = confidence >= CONFIDENT
    for c in np.unique(target.labels):
        members = target.labels == c
        keep |= members & (confidence >= np.median(confidence[members]))
    return target._replace(chosen=np.flatnonzero(keep))


def start_mixture(
    bulk: Bulk, config: ConditionConfig, imitated: Imitated, rng: np.random.Generator, most: int | None = None
) -> PyTree:
    """The encoder's mixture for the flows in `bulk`, fitted on at most `most` latents a class."""
    classes, dim = bulk.networks.classes, math.prod(bulk.networks.shape)
    if not config.moment_matched:
        return moments.standard_mixture(classes, dim)._asdict()
    scarce = imitated.scarce(classes)

    def encoded(examples: Examples, domain: str, c: int, count: int) -> np.ndarray:
        rows = np.sort(rng.permutation(examples.rows[examples.labels[examples.rows] == c])[:count])
        return bulk.encode(examples.images[rows], domain).reshape(-1, dim)

    def latents_of(c: int, count: int) -> np.ndarray:
        count = min(count, most or count)
        if imitated.target is None:
            return encoded(imitated.source, "source", c, count)
        own = encoded(imitated.target, "target", c, count)
        borrowed = min(count, 4 * max(ENOUGH, len(own))) if scarce[c] else 0
        return np.concatenate([own, encoded(imitated.source, "source", c, borrowed)]) if borrowed else own

    components = 1 if most else config.components
    return moments.fit_mixture(latents_of, classes, dim, components, config.rank, rng)._asdict()
