"""What the figures show, apart from how it is drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NAME_LENGTH = 40
UNKNOWN = -1
"""The class of a target image before any classifier is trained."""
COLOURS: tuple[str, ...] = ("#2f6fd0", "#ee7f1b", "#2a9d4b", "#d9363e", "#8e5bd0")
COLOURS += ("#8c5a3c", "#e668b8", "#5d6b80", "#b0ab12", "#15b3c7")
GREY = "#9aa3af"


class Sheet(NamedTuple):
    """A grid of images with a title for each row and for each group of columns."""

    cells: np.ndarray
    """Bytes, rows×columns×H×W×C."""
    rows: Sequence[str]
    groups: Sequence[tuple[str, int]] = ()
    """Each group's title and its number of columns."""

    def blocks(self, most: int) -> list["Sheet"]:
        """The sheet cut into pieces of at most `most` rows."""
        parts = [slice(first, first + most) for first in range(0, len(self.rows), most)]
        return [Sheet(self.cells[part], self.rows[part], self.groups) for part in parts]


class Scatter(NamedTuple):
    places: np.ndarray
    """Points in the unit square."""
    classes: np.ndarray
    """Indices into `names`, or UNKNOWN."""
    is_target: np.ndarray
    names: Sequence[str]


def colour(index: int) -> str:
    return GREY if index == UNKNOWN else COLOURS[index]


def shorten(text: str, most: int = NAME_LENGTH) -> str:
    """Keeps both ends, since names often differ only at one of them."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}...{text[2 - most // 2 :]}"
