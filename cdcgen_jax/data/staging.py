"""Output that appears only when it is complete, and replaces nothing but earlier output."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from cdcgen_jax.errors import UserError

_STAGE = ".cdcgen-partial"
_BROWSER_FILES = (".ds_store", "thumbs.db", "desktop.ini")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error}. Free some space, or choose another --out.") from error


def _check_replaceable(path: Path, overwrite: bool, foreign: Callable[[], Path | None]) -> None:
    if not overwrite:
        raise UserError(f"{path} already exists. Choose another --out, or pass --overwrite to replace it.")
    if found := foreign():
        raise UserError(
            f"--overwrite replaces only earlier output of the same kind, and {found} is not. "
            f"Choose another --out, or remove {path} yourself."
        )


@contextmanager
def staged_file(path: Path, overwrite: bool, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Yields a file to write, which becomes `path` if the block succeeds."""
    with _writing(path):
        if path.exists() and not path.is_file():
            raise UserError(f"{path} exists and is not a file. Choose another --out.")
        if path.exists() and path.stat().st_size:
            _check_replaceable(path, overwrite, lambda: None if is_ours(path) else path)
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        stage = path.with_name(f".{path.name}.{os.getpid()}.partial")
        try:
            yield stage
            stage.replace(path)
        finally:
            stage.unlink(missing_ok=True)


def _contents(folder: Path) -> Iterator[Path]:
    """What a folder holds, apart from our staging folder and the files that file browsers leave."""
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.lower()
            if name not in (_STAGE, *_BROWSER_FILES) and not name.startswith("._"):
                yield Path(entry.path)


def _first_foreign(folder: Path, is_ours: Callable[[Path], bool]) -> Path | None:
    for path in _contents(folder):
        if path.is_symlink():
            return path
        if path.is_dir():
            if found := _first_foreign(path, is_ours):
                return found
        elif not (path.is_file() and is_ours(path)):
            return path
    return None


def _move_contents(source: Path, target: Path) -> None:
    while paths := list(islice(_contents(source), 10_000)):
        for path in paths:
            path.rename(target / path.name)


def _swap(folder: Path, new: Path, old: Path) -> None:
    """Moves the folder's contents to `old` and `new`'s into it, or leaves it as it was."""
    emptied = False
    try:
        _move_contents(folder, old)
        emptied = True
        _move_contents(new, folder)
    except BaseException:
        if emptied:
            _move_contents(folder, new)
        _move_contents(old, folder)
        raise


@contextmanager
def staged_folder(path: Path, overwrite: bool, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Yields a folder to fill, whose contents become those of `path` if the block succeeds.

    The folder itself stays, since it may be the working directory, a link or a mount point.
    """
    with _writing(path):
        existed = path.exists()
        if existed and not path.is_dir():
            raise UserError(f"{path} exists and is not a folder. Choose another --out.")
        if existed and any(_contents(path)):
            _check_replaceable(path, overwrite, lambda: _first_foreign(path, is_ours))
        stage = path / _STAGE
        shutil.rmtree(stage, ignore_errors=True)
        new, old = stage / "new", stage / "old"
        try:
            new.mkdir(parents=True)
            old.mkdir()
            yield new
            # Writing can take long, and something may have been put there meanwhile.
            if any(_contents(path)):
                _check_replaceable(path, overwrite, lambda: _first_foreign(path, is_ours))
            _swap(path, new, old)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
            if not existed:
                with suppress(OSError):
                    path.rmdir()  # Succeeds only if nothing was written.
