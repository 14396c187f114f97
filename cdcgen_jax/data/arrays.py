"""Images and labels given as arrays."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cdcgen_jax.data import limits
from cdcgen_jax.data.classes import NO_LABEL, clean_name, index_labels, reindex
from cdcgen_jax.data.image_set import ImageSet
from cdcgen_jax.data.messages import log, some
from cdcgen_jax.data.pixels import on_white, to_uint8
from cdcgen_jax.data.resize import conform
from cdcgen_jax.errors import UserError

_CHANNEL_COUNTS = (1, 3, 4)


def _channels_last(array: np.ndarray, name: str) -> np.ndarray:
    if array.ndim == 3 and array.shape[2] not in _CHANNEL_COUNTS:
        return array[..., None]
    if array.ndim == 4:
        first, last = array.shape[1] in _CHANNEL_COUNTS, array.shape[3] in _CHANNEL_COUNTS
        if last and array.shape[1] not in (1, 3):
            return array
        if first and not last:
            return array.transpose(0, 2, 3, 1)
    raise UserError(
        f"{name}: the axis order of shape {array.shape} is ambiguous. Give N×H×W, or N×H×W×C with 1 or 3 "
        "channels: reshape flattened images, and pass a single image as image[None]."
    )


def as_images(array: ArrayLike, name: str) -> np.ndarray:
    """Checks a batch of images, perhaps empty, and returns it as uint8 N×H×W×C with C of 1 or 3."""
    try:
        values = np.asarray(array)
    except ValueError as error:
        raise UserError(f"{name}: the images differ in size. Resize them, or use a folder.") from error
    values = _channels_last(values, name)
    if not 0 < values.shape[1] * values.shape[2] <= limits.MAX_IMAGE_PIXELS:
        raise UserError(
            f"{name}: an image must have 1 to {limits.MAX_IMAGE_PIXELS:,} pixels, but the shape is "
            f"{values.shape}. Resize the images."
        )
    try:
        images = to_uint8(values)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    return on_white(images) if images.shape[3] == 4 else images


def _label_text(label: object, name: str) -> str:
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    if isinstance(label, str):
        return label
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    raise UserError(f"{name}: {label!r} is not a class. Labels must be whole numbers or names.")


def _label_values(labels: ArrayLike | None, count: int, name: str) -> list[object]:
    if labels is None:
        return [""] * count
    # As objects, a NaN among strings stays a NaN.
    array = np.asarray(labels, dtype=object)
    if array.shape not in ((count,), (count, 1)):
        raise UserError(
            f"{name}: there are {count:,} images, but the labels have shape {array.shape}. "
            "Give one label an image; for one-hot labels, labels.argmax(1)."
        )
    return array.ravel().tolist()


def _named_labels(values: list[object], given: ArrayLike, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Labels as indices into the class names that came with them, whose order is kept."""
    class_names = tuple(clean_name(_label_text(item, name)) for item in np.asarray(given, object).ravel())
    if faulty := [item for item, count in Counter(class_names).items() if count > 1 or not item]:
        raise UserError(f"{name}: class_names has empty or repeated names ({some(faulty)}). Rename them.")
    labels, found = index_labels([_label_text(value, name) for value in values])
    are_names = any(isinstance(value, str | bytes) and value for value in values)
    keys = class_names if are_names else tuple(str(index) for index in range(len(class_names)))
    if not (unknown := sorted(set(found) - set(keys))):
        return reindex(labels, found, keys), class_names
    if not are_names and len(found) == len(class_names):
        return labels, class_names  # Numbers with gaps, or from 1: a name for each, in rising order.
    raise UserError(
        f"{name}: the labels {some(unknown)} are not among the {len(class_names)} class_names. "
        "Give a name for each class, or leave class_names out."
    )


def _whole_split(images: ArrayLike, name: str) -> np.ndarray:
    """`as_images`, with the checks that make sense for a data set but not for a batch."""
    result = as_images(images, name)
    count, height, width, _ = result.shape
    limits.check_image_count(count, name)
    if count == height and width > 4 * height:
        raise UserError(
            f"{name}: the axis order of shape {(count, height, width)} is ambiguous; it looks like H×W×N. "
            "Put the images first with np.moveaxis(images, -1, 0)."
        )
    return result


def from_arrays(
    images: ArrayLike,
    labels: ArrayLike | None = None,
    class_names: Sequence[str] | np.ndarray | None = None,
    name: str = "array",
    *,
    test_images: ArrayLike | None = None,
    test_labels: ArrayLike | None = None,
) -> ImageSet:
    """An image set from arrays. Labels are names, whole numbers, or indices into `class_names`."""
    train = everything = np.ascontiguousarray(_whole_split(images, name))
    if not len(train):
        raise UserError(f"{name} holds no images. Check how the array was made.")
    if (brightest := train.max()) <= 16:
        log.warning("%s: the brightest pixel is %d of 255. Are the values scaled as meant?", name, brightest)
    shape = (train.shape[1], train.shape[2], train.shape[3])
    values = _label_values(labels, len(train), name)
    if test_images is not None:
        test = _whole_split(test_images, f"{name} (test_images)")
        values += _label_values(test_labels, len(test), f"{name} (test_labels)")
        everything = np.concatenate([train, conform(test, shape)])
    if class_names is None:
        indices, classes = index_labels([_label_text(value, name) for value in values])
    else:
        indices, classes = _named_labels(values, class_names, name)
    digest = hashlib.sha256(ascii(shape).encode())
    digest.update(train.data)
    return ImageSet(
        name=name,
        class_names=classes if (indices != NO_LABEL).any() else None,
        native_shape=shape,
        train_count=len(train),
        test_count=len(everything) - len(train),
        labels=indices,
        names=None,
        pixels=partial(conform, everything),
        train_digest=digest.digest(),
    )
