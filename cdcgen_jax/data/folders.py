"""A folder or zip as an image set: which images train, which test, and what their classes are."""

import posixpath
from collections.abc import Sequence
from functools import partial

from cdcgen_jax.data.cache import Cache
from cdcgen_jax.data.classes import clean_name, index_labels, natural_key
from cdcgen_jax.data.decode import is_image_name
from cdcgen_jax.data.image_set import ImageSet
from cdcgen_jax.data.label_files import match_labels
from cdcgen_jax.data.messages import lines, log, some
from cdcgen_jax.data.store import Encoded, open_encoded
from cdcgen_jax.data.tables import LabelRow
from cdcgen_jax.data.trees import Tree
from cdcgen_jax.data.values import DataOptions
from cdcgen_jax.errors import UserError

_TRAIN_NAMES = ("train", "training")
_TEST_NAMES = ("test", "testing", "val", "valid", "validation")


def choose_splits(names: Sequence[str]) -> tuple[str | None, str | None]:
    """Which of the names are the training and the test split. Validation stands in for a missing test."""
    spelt = {name.casefold(): name for name in names}
    train = next((spelt[name] for name in _TRAIN_NAMES if name in spelt), None)
    return train, next((spelt[name] for name in _TEST_NAMES if name in spelt), None)


def _subfolders(images: Sequence[str]) -> list[str]:
    """Each image's first folder, or "", below the folders that wrap all the others."""
    common = posixpath.commonprefix([images[0], min(images), max(images)])
    wrapper = common[: common.rfind("/") + 1]
    if not any("/" in name[len(wrapper) :] for name in images):
        wrapper = wrapper[: wrapper.rfind("/", 0, -1) + 1]  # The innermost one is a lone class.
    return [name[len(wrapper) : max(0, name.find("/", len(wrapper)))] for name in images]


def _split(tree: Tree, images: list[str], rows: dict[str, LabelRow]) -> tuple[list[str], list[str]]:
    """The training and the test images, by the label file's split column or by folder."""
    by_column = any(row.split for row in rows.values())
    groups = (
        [rows[name].split if name in rows else "" for name in images] if by_column else _subfolders(images)
    )
    if by_column:
        groups = [group.casefold() or "train" for group in groups]
    distinct = set(groups)
    train, test = choose_splits(sorted(distinct))
    # Beside "car" and "ship", or where the labels say so, "train" is a class.
    are_classes = not by_column and (test is None or distinct == {row.label for row in rows.values()})
    if train is None or are_classes:
        return images, []
    if others := sorted(distinct - {train, test}):
        left_out = some([group or "the top level" for group in others])
        log.warning("%s: only the training and test splits are used, not %s.", tree.path, left_out)
    return (
        [name for name, group in zip(images, groups, strict=True) if group == train],
        [name for name, group in zip(images, groups, strict=True) if group == test],
    )


def _labels(tree: Tree, images: list[str], rows: dict[str, LabelRow]) -> list[str]:
    """One split's class names, "" where there is none. A label file comes before folder names."""
    folders = _subfolders(images) if images else []
    if not any(name in rows for name in images):
        is_split = len(set(folders)) == 1 and folders[0].casefold() in _TRAIN_NAMES + _TEST_NAMES
        return [""] * len(images) if is_split else folders
    labels = [clean_name(rows[name].label) if name in rows else "" for name in images]
    classes = {clean_name(folder) for folder in set(folders)}
    if len(classes) > 1 and classes == set(labels):
        conflicts = [
            f"{name!r} is labelled {label!r} in row {rows[name].number}"
            for name, folder, label in zip(images, folders, labels, strict=True)
            if label and label != clean_name(folder)
        ]
        if conflicts:
            raise UserError(
                f"{tree.path}: the label file and the class folders give conflicting labels:"
                f"{lines(conflicts)}Move the images, or mend the rows."
            )
    return labels


def open_tree(tree: Tree, options: DataOptions) -> ImageSet:
    images = sorted(filter(is_image_name, tree.stamps), key=natural_key)
    if not images:
        raise UserError(
            f"{tree.path} holds no images. Name a folder or zip with PNG, JPEG, TIFF, WebP or BMP files."
        )
    rows = match_labels(tree, sorted(name for name in tree.stamps if not is_image_name(name)), images)
    train, test = _split(tree, images, rows)
    names = train + test
    labels, class_names = index_labels(_labels(tree, train, rows) + _labels(tree, test, rows))
    encoded = Encoded(
        name=str(tree.path),
        readers=lambda: (partial(tree.read, name) for name in names),
        train_count=len(train),
        labels=labels,
        class_names=class_names,
        names=names,
    )
    state = ((name, tree.stamps[name], index < len(train)) for index, name in enumerate(names))
    return open_encoded(encoded, Cache(options, tree.path.resolve(), state), options)
