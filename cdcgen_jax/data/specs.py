"""From what follows --source, --target or --input to an image set."""

import os
from collections.abc import Sequence
from pathlib import Path

from cdcgen_jax.data import array_files, bundled, tfds_sets, trees
from cdcgen_jax.data.decode import is_image_name
from cdcgen_jax.data.downloads import REMOTES
from cdcgen_jax.data.folders import open_tree
from cdcgen_jax.data.image_set import ImageSet, as_source, as_target
from cdcgen_jax.data.messages import log
from cdcgen_jax.data.values import DataOptions
from cdcgen_jax.errors import UserError

_BUNDLED = {"mnist_5k": bundled.mnist_5k, "uci_digits": bundled.uci_digits}
BUILT_IN_NAMES = (*REMOTES, *_BUNDLED)


def _open(spec: str, options: DataOptions) -> ImageSet:
    if spec in BUILT_IN_NAMES:
        if os.path.isdir(spec):
            log.warning("Using the built-in set %s. For the folder of that name, write ./%s.", spec, spec)
        return _BUNDLED[spec]() if spec in _BUNDLED else tfds_sets.open_built_in(spec, options)
    if spec.startswith("tfds:"):
        return tfds_sets.open_prepared(spec.removeprefix("tfds:"), options)
    path = Path(os.path.expanduser(spec))
    exists = bool(spec) and os.path.exists(path)
    if exists:
        suffix = path.suffix.lower()
        if path.is_dir():
            return open_tree(trees.folder_tree(path), options)
        if suffix == ".zip":
            return open_tree(trees.zip_tree(path), options)
        if is_image_name(spec):
            return open_tree(trees.single_file_tree(path), options)
        if suffix == ".npz":
            return array_files.open_npz(path)
        if suffix == ".npy":
            return array_files.open_npy(path)
    raise UserError(
        f"{spec!r} {'is not a kind of file that can be read' if exists else 'does not exist'}. Name a folder "
        f"of images, a .zip, .npz or .npy file, tfds:NAME, or one of {', '.join(BUILT_IN_NAMES)}."
    )


def open_source(spec: str, options: DataOptions) -> ImageSet:
    """Opens labelled images of 2 to 1,000 classes."""
    return as_source(_open(spec, options))


def open_target(spec: str, options: DataOptions, class_names: Sequence[str] | None) -> ImageSet:
    """Opens images whose labels are kept just when they are among the source's `class_names`."""
    return as_target(_open(spec, options), class_names)
