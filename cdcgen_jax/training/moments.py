"""The encoder's starting point: a mixture of low-rank Gaussians fitted to each class's latents."""

from collections.abc import Callable

import numpy as np

from cdcgen_jax.models.encoder import Mixture

EXAMPLES_PER_COMPONENT = 40
MAX_MIXTURE_VALUES = 2**25
"""The mixture shrinks, in components and then in rank, to about this many numbers."""
MAX_CLASS_VALUES = 2**25
MAX_CLASS_EXAMPLES = 4096
"""A class is fitted on at most this many latents, and this many numbers, so the cost is linear in pixels."""
KMEANS_ROUNDS = 10
DIAGONAL_SCALE = 0.5
"""The spread that the factors leave unexplained is kept only in part: as independent noise it is speckle."""


def standard_mixture(classes: int, dim: int) -> Mixture:
    """N(0, I) for every class: the encoder's start when it is not moment-matched."""
    zeros = np.zeros((classes, 1, dim), np.float32)
    return Mixture(np.ones((classes, 1), np.float32), zeros, zeros[:, :, None], zeros + 1)


def fit_mixture(
    latents_of: Callable[[int, int], np.ndarray],
    classes: int,
    dim: int,
    components: int,
    rank: int,
    rng: np.random.Generator,
) -> Mixture:
    """`latents_of(c, n)` gives at most `n` flat latents of class `c`, and at least one."""
    vectors = MAX_MIXTURE_VALUES // (classes * dim)
    rank = max(1, min(rank, vectors - 2))
    components = max(1, min(components, vectors // (rank + 2)))
    shape = classes, components
    mixture = Mixture(*(np.zeros(shape + tail, np.float32) for tail in ((), (dim,), (rank, dim), (dim,))))
    for c in range(classes):
        latents = latents_of(c, min(MAX_CLASS_EXAMPLES, MAX_CLASS_VALUES // dim))
        clusters = _cluster(latents, int(np.clip(len(latents) // EXAMPLES_PER_COMPONENT, 1, components)), rng)
        for k in np.unique(clusters):
            members = latents[clusters == k]
            mean = members.mean(0)
            factors = _principal_factors(members - mean, rank, rng)
            unexplained = np.maximum(members.var(0) - (factors**2).sum(0), 0)
            mixture.weights[c, k], mixture.means[c, k] = len(members) / len(latents), mean
            mixture.factors[c, k, : len(factors)] = factors
            mixture.scales[c, k] = DIAGONAL_SCALE * np.sqrt(unexplained)
    used = int(np.flatnonzero(mixture.weights.any(0)).max()) + 1
    return Mixture(*(np.ascontiguousarray(part[:, :used]) for part in mixture))


def _cluster(latents: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means by angle from the class's mean. By distance, one central cluster would take most latents."""
    centred = latents - latents.mean(0)
    clusters = rng.permutation(len(latents)) % count
    for _ in range(KMEANS_ROUNDS if count > 1 else 0):
        centres = np.eye(count, dtype=np.float32)[clusters].T @ centred
        clusters = (centred @ centres.T / (np.linalg.norm(centres, axis=1) + 1e-6)).argmax(1)
    return clusters


def _principal_factors(centred: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `rank` rows F with FᵀF near the covariance of `centred`, by a randomised range finder."""
    sketch = rng.standard_normal((len(centred), min(rank + 8, len(centred))), np.float32)
    for _ in range(2):
        sketch = np.linalg.qr(centred @ (centred.T @ sketch))[0]
    reduced = sketch.T @ centred
    directions = np.linalg.eigh(reduced @ reduced.T)[1][:, ::-1][:, :rank]
    return directions.T @ reduced / np.sqrt(len(centred))
