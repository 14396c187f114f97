"""Distances between two sets of feature vectors."""

import numpy as np

NEIGHBOURS = 5
BLOCK = 1024


def frechet_distance(a: np.ndarray, b: np.ndarray) -> float:
    """|μ_a − μ_b|² + tr(Σ_a + Σ_b − 2·(Σ_a·Σ_b)^½) between Gaussians fitted to the two sets."""
    cov_a, cov_b = (np.cov(x.astype(np.float64), rowvar=False, bias=True) for x in (a, b))
    values, vectors = np.linalg.eigh(cov_a)
    root_a = vectors * np.sqrt(values.clip(0))
    cross = np.sqrt(np.linalg.eigvalsh(root_a.T @ cov_b @ root_a).clip(0)).sum()
    return float(((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(cov_a + cov_b) - 2 * cross)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum((a**2).sum(1)[:, None] - 2 * a @ b.T + (b**2).sum(1), 0)


def coverage(support: np.ndarray, points: np.ndarray) -> float:
    """The share of `points` within some support point's distance to its fifth nearest neighbour.

    Precision is `coverage(real, generated)` and recall is `coverage(generated, real)`.
    """
    k = min(NEIGHBOURS, len(support) - 1)
    covered = np.zeros(len(points), bool)
    for first in range(0, len(support), BLOCK):
        block = support[first : first + BLOCK]
        radii = np.partition(squared_distances(block, support), k)[:, k : k + 1]
        covered |= (squared_distances(block, points) <= radii).any(0)
    return float(covered.mean())


def rows_like(labels: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random rows of `labels` with as many of each class as `wanted` has, or all that there are."""
    classes, counts = np.unique(wanted, return_counts=True)
    picks = [rng.permutation(np.flatnonzero(labels == c))[:n] for c, n in zip(classes, counts, strict=True)]
    return np.sort(np.concatenate(picks))
