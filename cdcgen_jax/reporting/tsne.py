"""Exact t-SNE. For a few hundred points it is done sooner than a library's is imported."""

import numpy as np

from cdcgen_jax.evaluation.metrics import squared_distances

COMPONENTS, PERPLEXITY = 30, 25
STEPS, EARLY_STEPS, EXAGGERATION = 300, 80, 8


def embed(points: np.ndarray) -> np.ndarray:
    """A place in the unit square for each of two or more points. It descends KL(P‖Q) from their PCA."""
    reduced, count = _principal_components(points), len(points)
    p = _affinities(squared_distances(reduced, reduced), min(PERPLEXITY, max(count / 4, 1)))
    places = 1e-2 * reduced[:, :2] / (reduced[:, 0].std() + 1e-12)
    velocity = np.zeros_like(places)
    for step in range(STEPS):
        exaggeration, momentum = (EXAGGERATION, 0.5) if step < EARLY_STEPS else (1, 0.8)
        kernel = 1 / (1 + squared_distances(places, places))
        np.fill_diagonal(kernel, 0)
        forces = (p - kernel / (exaggeration * kernel.sum())) * kernel
        # The gradient is 4·exaggeration times this, and the learning rate is count / (4·exaggeration).
        velocity = momentum * velocity - count * (forces.sum(1)[:, None] * places - forces @ places)
        places += velocity
    return (places - places.min(0)) / (np.ptp(places, axis=0) + 1e-12)


def _principal_components(points: np.ndarray) -> np.ndarray:
    flat = np.nan_to_num(points.reshape(len(points), -1)).clip(-1e4, 1e4)
    flat = flat - flat.mean(0)
    values, vectors = np.linalg.eigh(flat @ flat.T)
    return (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :COMPONENTS].astype(np.float32)


def _affinities(distances: np.ndarray, perplexity: float) -> np.ndarray:
    """P, with each point's bandwidth found by bisection."""
    others = ~np.eye(len(distances), dtype=bool)
    excess = (distances - distances.min(1, keepdims=True, where=others, initial=np.inf)).clip(0)
    excess /= excess.mean(1, keepdims=True) + 1e-12
    log_precision = np.zeros((len(distances), 1), np.float32)
    for halving in range(14):
        energy = np.minimum(excess * np.exp(log_precision), 40)
        weights = np.exp(-energy) * others
        total = weights.sum(1, keepdims=True)
        entropy = np.log(total) + (energy * weights).sum(1, keepdims=True) / total
        log_precision += np.sign(entropy - np.log(perplexity)) * 8 / 2**halving
    conditional = weights / total
    return (conditional + conditional.T) / (2 * len(distances))
