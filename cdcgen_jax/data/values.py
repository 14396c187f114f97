"""The plain values that the data layer takes and returns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

Shape = tuple[int, int, int]
"""Height, width and channels (1 or 3)."""


def _folder(given: Path | None, variable: str) -> Path | None:
    path = given or os.environ.get(variable)
    return Path(path).expanduser().absolute() if path else None


@dataclass(frozen=True)
class DataOptions:
    """Where data is cached and found, and whether unreadable images are fatal."""

    data_dir: Path | None = None
    manual_dir: Path | None = None
    skip_bad_images: bool = False

    @property
    def cache_dir(self) -> Path:
        """`data_dir`, else $CDCGEN_DATA_DIR, else the user's cache folder."""
        return _folder(self.data_dir, "CDCGEN_DATA_DIR") or platformdirs.user_cache_path("cdcgen") / "data"

    @property
    def manual_folder(self) -> Path | None:
        """`manual_dir`, else $CDCGEN_MANUAL_DIR."""
        return _folder(self.manual_dir, "CDCGEN_MANUAL_DIR")


@dataclass(frozen=True)
class Split:
    """uint8 N×H×W×C images (perhaps read-only), int32 class indices, and relative file names."""

    images: np.ndarray
    labels: np.ndarray | None = None
    names: Sequence[str] | None = None
