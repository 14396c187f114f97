"""Pixel values of any accepted kind as 8-bit grey or RGB."""

import numpy as np

from cdcgen_jax.errors import UserError

_CHUNK_VALUES = 2**22


def on_white(pixels: np.ndarray) -> np.ndarray:
    """Composites uint8 pixels whose last channel is alpha on a white background."""
    colour, alpha = pixels[..., :-1].astype(np.uint16), pixels[..., -1:].astype(np.uint16)
    return ((colour * alpha + 255 * (255 - alpha) + 127) // 255).astype(np.uint8)


def to_uint8(values: np.ndarray) -> np.ndarray:
    """Converts floats in [0, 1], booleans, or integers in 0..255. The error gives only cause and remedy."""
    if values.dtype == np.uint8 or not values.size:
        return values.astype(np.uint8, copy=False)
    if values.dtype.kind not in "biuf":
        raise UserError(f"values of type {values.dtype} are not pixels. Use uint8, or floats in [0, 1].")
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise UserError("some pixels are NaN or infinite. Replace them, or remove those images.")
    if values.dtype.kind in "iu":
        scale, clear = 1, low >= 0 and high <= 255 and high != 1
    else:
        # Values that only rounding put outside [0, 1] still land on 0 and 255.
        scale, clear = 255, low > -0.5 / 255 and high < 1 + 0.5 / 255
    if not clear:
        raise UserError(
            f"{values.dtype} values from {low:g} to {high:g} leave it ambiguous which is black and which is "
            "white. Scale them to floats in [0, 1], or to uint8 in 0..255."
        )
    result = np.empty(values.shape, np.uint8)
    step = max(1, _CHUNK_VALUES // values[0].size)
    for start in range(0, len(values), step):
        result[start : start + step] = np.rint(values[start : start + step].astype(np.float32) * scale)
    return result
