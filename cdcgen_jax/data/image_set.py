"""A set of images that is opened and checked, and its roles as source and target."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cdcgen_jax.data import limits
from cdcgen_jax.data.classes import NO_LABEL, look_alikes, reindex, used_classes
from cdcgen_jax.data.messages import log, some
from cdcgen_jax.data.values import Shape, Split
from cdcgen_jax.errors import UserError


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Training images followed by test images, not yet resized.

    `labels` has a class index or NO_LABEL for each image, and `pixels` gives every image at a shape.
    """

    name: str
    class_names: tuple[str, ...] | None
    native_shape: Shape
    train_count: int
    test_count: int
    labels: np.ndarray = field(repr=False)
    names: Sequence[str] | None = field(repr=False)
    pixels: Callable[[Shape], np.ndarray] = field(repr=False)
    train_digest: bytes = field(repr=False)
    trains_on_labels: bool = True

    @property
    def fingerprint(self) -> str:
        """Identifies what training sees: the training images, and their labels unless this is a target."""
        digest = hashlib.sha256(self.train_digest)
        if self.trains_on_labels and self.class_names:
            digest.update(ascii(self.class_names).encode())
            digest.update(self.labels[: self.train_count].astype("<i4").tobytes())
        return digest.hexdigest()[:32]

    def load(self, shape: Shape) -> tuple[Split, Split | None]:
        """The training split and, if there is one, the test split."""
        images = self.pixels(shape)
        train, test = slice(self.train_count), slice(self.train_count, None)
        return self._split(images, train), self._split(images, test) if self.test_count else None

    def load_all(self, shape: Shape) -> Split:
        """Every image in the input's order, the training split first."""
        return self._split(self.pixels(shape), slice(None))

    def _split(self, images: np.ndarray, part: slice) -> Split:
        labels = self.labels[part]
        return Split(
            images[part],
            None if (labels == NO_LABEL).any() else labels,
            None if self.names is None else self.names[part],
        )


def _unlabelled(images: ImageSet) -> str:
    """Describes the training images that lack a label; empty if none does."""
    missing = np.flatnonzero(images.labels[: images.train_count] == NO_LABEL).tolist()
    if not missing:
        return ""
    names = [images.names[index] if images.names else f"image {index}" for index in missing]
    return f"{len(missing):,} of {images.train_count:,} images have no label ({some(names)})"


def _with_classes(images: ImageSet, class_names: Sequence[str]) -> ImageSet:
    labels = reindex(images.labels, images.class_names or (), class_names)
    return replace(images, labels=labels, class_names=tuple(class_names) or None)


def as_source(images: ImageSet) -> ImageSet:
    """Checks that every training image has one of 2 to 1,000 classes."""
    if not images.class_names:
        raise UserError(
            f"{images.name} has no labels, and the source needs at least two classes. Give it a subfolder "
            "for each class, a labels.csv with the columns file and label, or a `labels` array."
        )
    if unlabelled := _unlabelled(images):
        raise UserError(
            f"{images.name}: {unlabelled}. Every source image needs a class: move these into a class's "
            "subfolder, give them a label in labels.csv, or remove them."
        )
    trained = used_classes(images.labels[: images.train_count], images.class_names)
    if len(trained) < 2:
        raise UserError(
            f"{images.name} has only one class, {trained[0]!r}. The source needs at least two: "
            "add another class, or name the folder that holds all of them."
        )
    if len(trained) > limits.MAX_CLASSES:
        raise UserError(
            f"{images.name} has {len(trained):,} classes ({some(trained)}); the limit is "
            f"{limits.MAX_CLASSES:,}. Check that the labels are classes, or merge some."
        )
    if unseen := sorted(set(used_classes(images.labels, images.class_names)) - set(trained)):
        raise UserError(
            f"{images.name}: the test split has classes that the training split lacks ({some(unseen)}). "
            "Add training images of them, or remove them from the test split."
        )
    if empty := sorted(set(images.class_names) - set(trained)):
        log.warning("%s: classes without images are left out: %s.", images.name, some(empty))
    if alike := look_alikes(trained):
        log.warning("%s: these names look alike but are separate classes: %s.", images.name, some(alike))
    return _with_classes(images, trained)


def as_target(images: ImageSet, class_names: Sequence[str] | None) -> ImageSet:
    """Keeps the labels, as indices into the source's `class_names`, just when they are its classes."""
    images = replace(images, trains_on_labels=False)
    if not images.class_names or not class_names:
        return _with_classes(images, ())
    known = set(class_names)
    if foreign := [name for name in used_classes(images.labels, images.class_names) if name not in known]:
        reason = f"the source has no class {some(foreign)}"
    else:
        test_is_labelled = images.test_count and (images.labels[images.train_count :] != NO_LABEL).all()
        reason = "" if test_is_labelled else _unlabelled(images)
    if reason:
        log.warning("%s is read as unlabelled: %s.", images.name, reason)
    return _with_classes(images, () if reason else class_names)
