"""Folders on disk that are built once, whole or not at all, however many processes ask."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from filelock import BaseFileLock, FileLock

from cdcgen_jax.data.values import DataOptions
from cdcgen_jax.errors import UserError

_FORMAT = "1"
"""Changes whenever decoding or resizing would give other pixels."""


def _digest(parts: Iterable[object]) -> str:
    digest = hashlib.sha256(_FORMAT.encode())
    for part in parts:
        digest.update(ascii(part).encode())
    return digest.hexdigest()[:20]


class Cache:
    """The entries of one `origin`. Building one removes those made when the origin had another `state`."""

    def __init__(self, options: DataOptions, origin: object, state: Iterable[object]) -> None:
        self._root = options.cache_dir / "decoded" / _digest([str(origin)])
        self._state = _digest(state)

    @cached_property
    def _lock(self) -> BaseFileLock:
        return FileLock(self._root / "lock")

    def entry(self, name: str, build: Callable[[Path], None]) -> Path:
        """The folder called `name`, which `build` fills if it is not there yet."""
        folder = self._root / f"{self._state}-{name}"
        try:
            if not folder.is_dir():
                self._root.mkdir(parents=True, exist_ok=True)
                with self._lock:
                    if not folder.is_dir():
                        self._build(folder, build)
        except OSError as error:
            raise UserError(
                f"Cannot fill the data cache in {self._root}: {error}. "
                "Pass --data_dir (or set CDCGEN_DATA_DIR) to a writable folder with enough space."
            ) from error
        return folder

    def _build(self, folder: Path, build: Callable[[Path], None]) -> None:
        partial = folder.with_name(f"{folder.name}.partial")
        for other in self._root.iterdir():
            if other == partial or (other.is_dir() and not other.name.startswith(self._state)):
                shutil.rmtree(other, ignore_errors=True)
        partial.mkdir()
        try:
            build(partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
