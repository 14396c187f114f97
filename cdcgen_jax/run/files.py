"""Reading and writing a run's files. Everything goes through `etils.epath`, so a run may live at gs://."""

import contextlib
import importlib.util
import json
import os
import uuid
from collections.abc import Iterator
from typing import Any

import fsspec.config
from etils import epath

from cdcgen_jax.errors import UserError

FORMAT_VERSION = 1
"""Of run folders, checkpoints and exports alike."""
PARTIAL = ".partial"


def is_remote(path: epath.PathLike) -> bool:
    return "://" in os.fspath(path)


def as_path(path: epath.PathLike) -> epath.Path:
    """An absolute path, as Orbax needs."""
    if not is_remote(path):
        return epath.Path(os.path.abspath(os.path.expanduser(path)))
    if not os.fspath(path).startswith("gs://"):
        raise UserError(f"{path} is neither a local folder nor gs://BUCKET/FOLDER. Give one of those.")
    if importlib.util.find_spec("gcsfs") is None:
        raise UserError(f"{path} needs gcsfs. Install cdcgen_jax with its [gcs] extra.")
    # gcsfs would otherwise remember each listing for ever, and miss what other hosts and jobs write.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return epath.Path(path)


def write_whole(path: epath.Path, content: bytes) -> None:
    """Replaces the file in one move, so that a reader or a crash never meets half of it."""
    if is_remote(path):  # An object appears only once its upload is complete.
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.parent / f".{uuid.uuid4().hex[:8]}{PARTIAL}"
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: epath.Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=2).encode() + b"\n")


@contextlib.contextmanager
def reading(path: epath.Path, remedy: str, *faults: type[Exception]) -> Iterator[None]:
    """Turns the failure to parse `path` into a message."""
    expected: tuple[type[Exception], ...] = (ValueError, KeyError, TypeError, EOFError, *faults)
    try:
        yield
    except UserError:
        raise
    except expected as error:
        raise UserError(f"{path} is damaged ({error}). {remedy}") from error


def check_format(record: dict[str, Any], path: epath.Path) -> None:
    if record["format_version"] != FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {record['format_version']}, and this release of cdcgen_jax reads "
            f"version {FORMAT_VERSION}. Upgrade cdcgen_jax to the release that wrote it."
        )
