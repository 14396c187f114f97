"""Class names, their order, and labels as indices into them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

NO_LABEL = -1

_DIGITS = re.compile(r"([0-9]{1,30})")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def _with_length(number: re.Match[str]) -> str:
    digits = number[0].lstrip("0")
    return f"{len(digits):02}{digits}"


def natural_key(text: str) -> str:
    """Sorts "2" before "10", and a folder's files together."""
    return _DIGITS.sub(_with_length, text.casefold().replace("/", "\1")) + "\0" + text


def class_key(name: str) -> tuple[float, str]:
    """Numbers by value, then all other names in natural order."""
    return float(name) if _NUMBER.fullmatch(name) else float("inf"), natural_key(name)


def clean_name(name: str) -> str:
    """One spelling for names that look the same: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name.strip())


def look_alikes(class_names: Sequence[str]) -> list[str]:
    """The names that differ from another only in case, letter width or a final full stop."""
    keys = [unicodedata.normalize("NFKC", name).casefold().rstrip(".\0") for name in class_names]
    return [name for name, key in zip(class_names, keys, strict=True) if keys.count(key) > 1]


def index_labels(labels: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Turns a class name an image ("" for none) into indices and the classes in order."""
    cleaned = {label: clean_name(label) for label in set(labels)}
    class_names = tuple(sorted(set(cleaned.values()) - {""}, key=class_key))
    position = {name: index for index, name in enumerate(class_names)} | {"": NO_LABEL}
    return np.array([position[cleaned[label]] for label in labels], np.int32), class_names


def used_classes(labels: np.ndarray, class_names: Sequence[str]) -> tuple[str, ...]:
    return tuple(class_names[index] for index in np.unique(labels) if index != NO_LABEL)


def reindex(labels: np.ndarray, old_names: Sequence[str], new_names: Sequence[str]) -> np.ndarray:
    """The same labels as indices into `new_names`."""
    position = {name: index for index, name in enumerate(new_names)}
    # NO_LABEL is -1, so it picks the entry appended here.
    return np.array([*(position.get(name, NO_LABEL) for name in old_names), NO_LABEL], np.int32)[labels]
