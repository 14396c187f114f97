"""The one resize and channel conversion, for files and arrays, on the way in and out."""

import numpy as np
from PIL import Image

from cdcgen_jax.data.values import Shape

WORKING_SIDE = 128
"""Larger images are shrunk to this first, so a cache of that size serves every model resolution."""

_CHUNK_BYTES = 2**22


def working_side(shape: Shape) -> int:
    return max(WORKING_SIDE, shape[0], shape[1])


def _resize_last_axis(planes: np.ndarray, length: int) -> np.ndarray:
    """Resamples all rows as one tall image. Pillow's integer arithmetic treats each row alone."""
    if planes.shape[-1] == length:
        return planes
    rows = Image.fromarray(np.ascontiguousarray(planes).reshape(-1, planes.shape[-1]))
    resized = rows.resize((length, rows.height), Image.Resampling.BICUBIC)
    return np.asarray(resized).reshape(*planes.shape[:-1], length)


def _resize(images: np.ndarray, height: int, width: int) -> np.ndarray:
    planes = _resize_last_axis(images.transpose(0, 3, 1, 2), width)
    return _resize_last_axis(planes.swapaxes(2, 3), height).transpose(0, 3, 2, 1)


def shrink(images: np.ndarray, side: int) -> np.ndarray:
    """Reduces each axis that is longer than `side` to `side`."""
    return _resize(images, min(images.shape[1], side), min(images.shape[2], side))


def _to_grey(images: np.ndarray) -> np.ndarray:
    rows = Image.fromarray(np.ascontiguousarray(images).reshape(-1, images.shape[2], 3))
    return np.asarray(rows.convert("L")).reshape(*images.shape[:3], 1)


def conform(images: np.ndarray, shape: Shape) -> np.ndarray:
    """Stretches uint8 N×H×W×C images to `shape` (antialiased bicubic; ITU-R 601 luma for grey)."""
    images = np.asarray(images)
    if images.shape[1:] == tuple(shape):
        return images
    height, width, channels = shape
    result = np.empty((len(images), *shape), np.uint8)
    step = max(1, _CHUNK_BYTES // max(1, images[:1].size, result[:1].size))
    for start in range(0, len(images), step):
        chunk = shrink(images[start : start + step], working_side(shape))
        if chunk.shape[3] > channels:
            chunk = _to_grey(chunk)
        result[start : start + step] = _resize(chunk, height, width)
    return result
