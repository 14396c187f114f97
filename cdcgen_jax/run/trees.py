"""Trees of arrays as flat dictionaries with keys such as `F_s/dense/0/params/zero/kernel`."""

import io
import zlib
from typing import Any

import jax
import numpy as np
from flax import traverse_util

Flat = dict[str, np.ndarray]


def _key(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def to_flat(tree: Any) -> Flat:
    return {_key(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def to_nested(flat: Flat) -> dict[str, Any]:
    return traverse_util.unflatten_dict(flat, sep="/")


def shaped_like(template: Any, tree: Any) -> Any:
    """The arrays of `tree` in the containers of `template`."""
    flat = to_flat(tree)
    return jax.tree.map_with_path(lambda path, _: flat[_key(path)], template)


def checksum(tree: Any) -> int:
    value = 0
    for key, array in sorted(to_flat(tree).items()):
        value = zlib.crc32(array.tobytes(), zlib.crc32(key.encode(), value))
    return value


def to_npz(tree: Any) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **to_flat(tree))
    return buffer.getvalue()


def from_npz(content: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return to_nested(dict(arrays))
