"""Reading .npz and .npy files. Nothing is unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cdcgen_jax.data import limits
from cdcgen_jax.data.arrays import from_arrays
from cdcgen_jax.data.image_set import ImageSet
from cdcgen_jax.data.messages import log, some
from cdcgen_jax.errors import UserError

_KEYS = ("images", "labels", "class_names", "test_images", "test_labels")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{path} cannot be read ({error}). Save it again with np.savez or np.save, as arrays of numbers "
            "or strings: Python objects are never unpickled."
        ) from error


def open_npy(path: Path) -> ImageSet:
    with _reading(path):
        images = np.lib.format.open_memmap(path, mode="r")
    return from_arrays(images, name=str(path))


def open_npz(path: Path) -> ImageSet:
    with _reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        with zipfile.ZipFile(path) as members:
            limits.check_unpacked_size(members, limits.MAX_NPZ_BYTES, path, "Use a folder of images.")
        if "images" not in archive:
            raise UserError(
                f"{path} has no array called `images`; it has {some(archive.files) or 'none'}. "
                "Save it with np.savez(path, images=..., labels=...)."
            )
        arrays = {key: archive[key] for key in _KEYS if key in archive}
        if unused := [key for key in archive.files if key not in _KEYS]:
            log.info("%s: ignoring the arrays %s.", path, some(unused))
    return from_arrays(name=str(path), **arrays)
