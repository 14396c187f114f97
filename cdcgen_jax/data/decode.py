"""One image file's bytes as upright 8-bit grey or RGB pixels."""

import io

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from cdcgen_jax.data import limits
from cdcgen_jax.data.pixels import on_white, to_uint8
from cdcgen_jax.errors import UserError

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_READABLE = ("png", "jpg", "jpeg", "jpe", "jfif", "bmp", "gif", "ppm", "pgm", "pbm", "tif", "tiff", "webp")
_UNREADABLE = ("heic", "heif", "avif", "jxl", "jp2", "dcm")

IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in _READABLE + _UNREADABLE)
"""Formats that cannot be read count as images too, so that they are reported instead of passed over."""


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _open(data: bytes) -> Image.Image:
    too_large = UserError(f"more than {limits.MAX_IMAGE_PIXELS:,} pixels; shrink it")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > limits.MAX_IMAGE_PIXELS:
            raise too_large
        ImageOps.exif_transpose(image, in_place=True)
    except (UserError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        cause = "not a PNG, JPEG, TIFF, WebP, BMP, GIF or PPM image" if data else "the file is empty"
        raise UserError(cause) from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise UserError(f"damaged ({error})") from error
    return image


def decode(data: bytes, depth: int = 16) -> tuple[np.ndarray, int]:
    """Returns H×W×C pixels, and the largest raw value if the file is 16-bit grey (else 0).

    Of a 16-bit grey file, `depth` bits are taken to be in use. The error gives only the cause.
    """
    image = _open(data)
    if image.mode == "F":
        return to_uint8(np.asarray(image))[..., None], 0
    if image.mode.startswith("I"):
        values = np.asarray(image)
        low, high = int(values.min()), int(values.max())
        if low < 0 or high >= 2**16:
            raise UserError(f"values from {low} to {high} are an ambiguous range; save it with 8 or 16 bits")
        return (values >> (depth - 8)).astype(np.uint8)[..., None], high
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        pixels = on_white(np.asarray(image.convert(f"{mode}A")))
    else:
        pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    # Palettes and WebP have no way to say that an image is grey.
    if (image.mode in ("P", "PA") or image.format == "WEBP") and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., :1]
    return pixels, 0
