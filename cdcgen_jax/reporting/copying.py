"""Whether samples copy the training images."""

from typing import NamedTuple

import numpy as np

from cdcgen_jax.evaluation.health import spread_rows
from cdcgen_jax.evaluation.metrics import squared_distances

NEAR = 1 / 3
"""A near-copy is closer to a training image than this multiple of the real images' median distance."""
IDENTICAL = 0.5
"""Images within this many grey levels of each other count as one."""
SEARCHED_VALUES, BLOCK_VALUES = 2**28, 2**22


class Copying(NamedTuple):
    """Distances are root-mean-square differences in grey levels, to the nearest training image."""

    samples: np.ndarray
    nearest: np.ndarray
    distances: np.ndarray
    real_distances: np.ndarray
    """From training images to the nearest different one: what a new real image would score."""
    searched: int

    @property
    def ratio(self) -> float:
        return float(np.median(self.distances) / np.median(self.real_distances))

    def near_copies(self, distances: np.ndarray) -> float:
        return float((distances < NEAR * np.median(self.real_distances)).mean())


def measure_copying(samples: np.ndarray, real: np.ndarray, training: np.ndarray) -> Copying | None:
    """`real` are training images with the samples' class mix. None if all training images are identical."""
    size, queries = samples[0].size, _centred(np.concatenate([samples, real]))
    searched = spread_rows(len(training), SEARCHED_VALUES // size)
    best, nearest = np.full(len(queries), np.inf), np.zeros(len(queries), int)
    for rows in np.array_split(searched, -(-len(searched) * size // BLOCK_VALUES)):
        squares = squared_distances(queries, _centred(training[rows])) / size
        of_real = squares[len(samples) :]
        of_real[of_real < IDENTICAL**2] = np.inf
        closest = squares.min(1)
        nearest, best = np.where(closest < best, rows[squares.argmin(1)], nearest), np.minimum(closest, best)
    distances, real_distances = np.split(np.sqrt(best), [len(samples)])
    if not np.isfinite(real_distances).all():
        return None
    return Copying(samples, training[nearest[: len(samples)]], distances, real_distances, len(searched))


def _centred(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1).astype(np.float32) - 128
