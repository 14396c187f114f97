"""Checks of the arguments that users give a trained model."""

import contextlib
import difflib
import numbers
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from cdcgen_jax.errors import UserError

DOMAINS = ("target", "source")
MAX_TEMPERATURE = 2.0


def domain(name: str) -> None:
    if name not in DOMAINS:
        raise UserError(f"There is no domain {name!r}. Give 'target' or 'source'.")


def sampling(seed: int, name: str, temperature: float, min_confidence: float) -> None:
    domain(name)
    if not (isinstance(seed, numbers.Integral) and 0 <= seed < 2**32):
        raise UserError(f"The seed is {seed}. Give a whole number from 0 to {2**32 - 1}.")
    if not 0 <= temperature <= MAX_TEMPERATURE:
        raise UserError(f"The temperature is {temperature}. Give a number from 0 to {MAX_TEMPERATURE:g}.")
    if not 0 <= min_confidence < 1:
        raise UserError(f"min_confidence is {min_confidence}. Give a number of at least 0 and under 1.")


def latents(values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(values, np.float32)
    if array.shape[1:] != shape or not np.isfinite(array).all():
        raise UserError(f"Latents must be finite and N×{'×'.join(map(str, shape))}, as `encode` gives them.")
    return array


def class_labels(class_names: Sequence[str]) -> np.ndarray:
    """The classes as users know them: integers if every name is one, and text otherwise."""
    with contextlib.suppress(ValueError, OverflowError):
        if all(str(int(name)) == name for name in class_names):
            return np.array([int(name) for name in class_names], np.int64)
    return np.array(class_names)


def class_indices(labels: ArrayLike, class_names: Sequence[str]) -> np.ndarray:
    """Text is a class's name. An integer is the class of that number if there is one, and otherwise an index.

    Where a number names one class and indexes another, as with classes 1 to 10, integers are only names.
    """
    given = np.atleast_1d(labels)
    if given.ndim != 1:
        raise UserError(f"The labels have shape {given.shape}. Give one class name or index for each image.")
    known = {name: index for index, name in enumerate(class_names)}
    numbered = class_labels(class_names).dtype.kind == "i"
    if given.dtype.kind in "iu":
        indices = {str(index): index for index in range(len(class_names))}
        clash = any(known.get(text, index) != index for text, index in indices.items())
        known = (known if clash else indices | known) if numbered else indices
    distinct, inverse = np.unique(given.astype(str), return_inverse=True)
    if unknown := [text for text in distinct.tolist() if text not in known]:
        near = difflib.get_close_matches(unknown[0], class_names, n=20, cutoff=0)
        shown = ", ".join(name for name in class_names if name in near) + (
            ", …" if len(class_names) > 20 else ""
        )
        raise UserError(f"There is no class {unknown[0]!r}. Choose from: {shown}.")
    return np.array([known[text] for text in distinct.tolist()], np.int32)[inverse]
