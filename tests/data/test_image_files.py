"""Files as cameras, scanners and editors save them give the pixels of their clean twins."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from cdcgen_jax.data import from_arrays, limits, open_target
from cdcgen_jax.errors import UserError

GREY = np.linspace(0, 255, 96).astype(np.uint8).reshape(8, 12)
COLOUR = np.stack([GREY, GREY[::-1], 255 - GREY], axis=-1)
BINARY = (GREY > 127).astype(np.uint8) * 255
DEEP = GREY.astype(np.uint16)
INK = np.stack([np.zeros_like(GREY), 255 - GREY], axis=-1)


def encode(image, file_format="PNG", **settings):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, file_format, **settings)
    return file.getvalue()


def palette(colours):
    image = Image.fromarray(np.arange(96, dtype=np.uint8).reshape(8, 12))
    image.putpalette(colours.tobytes())
    return image


def rotated(file_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(np.rot90(COLOUR), file_format, exif=exif)


TWINS = {
    "16-bit.png": (encode(DEEP * 257), GREY),
    "16-bit shifted.png": (encode(DEEP << 8), GREY),
    "16-bit.tif": (encode(DEEP * 257, "TIFF"), GREY),
    "big-endian.tif": (encode((DEEP * 257).astype(">u2"), "TIFF"), GREY),
    "12 bits in 16.tif": (encode(DEEP << 4, "TIFF"), GREY),
    "8 bits in 16.png": (encode(DEEP), GREY),
    "float.tif": (encode(GREY.astype(np.float32) / 255, "TIFF"), GREY),
    "palette.png": (encode(palette(COLOUR)), COLOUR),
    "grey palette.gif": (encode(palette(GREY.repeat(3)), "GIF"), GREY),
    "clear palette.png": (encode(palette(GREY.repeat(3)), transparency=0), np.where(GREY == 0, 255, GREY)),
    "1-bit.png": (encode(GREY > 127), BINARY),
    "cmyk.tif": (encode(Image.fromarray(COLOUR).convert("CMYK"), "TIFF"), COLOUR),
    "grey with alpha.png": (encode(INK), GREY),
    "rgba.png": (encode(INK[..., [0, 0, 0, 1]]), np.stack([GREY] * 3, axis=-1)),
    "colour.webp": (encode(COLOUR, "WEBP", lossless=True), COLOUR),
    "grey.webp": (encode(GREY, "WEBP", lossless=True), GREY),
    "COLOUR.BMP": (encode(COLOUR, "BMP"), COLOUR),
    "rotated.png": (rotated("PNG"), COLOUR),
    "rotated.tif": (rotated("TIFF"), COLOUR),
    "really a png.jpg": (encode(COLOUR), COLOUR),
}


@pytest.mark.parametrize("name", TWINS)
def test_same_pixels_as_the_clean_twin(make_folder, options, name):
    data, clean = TWINS[name]
    images = open_target(str(make_folder({name: data})), options, None)
    assert images.native_shape == np.atleast_3d(clean).shape
    np.testing.assert_array_equal(images.load_all(images.native_shape).images[0], np.atleast_3d(clean))


def test_rotated_jpeg(make_folder, options):
    images = open_target(str(make_folder({"a.jpg": rotated("JPEG")}) / "a.jpg"), options, None)
    assert np.abs(images.load_all((8, 12, 3)).images[0].astype(int) - COLOUR).mean() < 10


@pytest.mark.parametrize("shape", [(16, 16, 1), (100, 120, 3), (150, 200, 3)])
def test_mixed_files_match_arrays(make_folder, options, noise, shape):
    arrays = [noise(150, 200, 3), noise(150, 200, 3), noise(9, 9), noise(300, 20)]
    images = open_target(str(make_folder({f"{i}.png": a for i, a in enumerate(arrays)})), options, None)
    assert images.native_shape == (150, 200, 3)
    expected = [from_arrays(array[None]).load_all(shape).images[0] for array in arrays]
    np.testing.assert_array_equal(images.load_all(shape).images, expected)


def test_bad_images_are_listed_at_once_or_skipped(make_folder, options, contents, noise, monkeypatch, caplog):
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 1000)
    bad = {
        "a/cut.png": (encode(noise(20, 20))[:200], "damaged"),
        "a/empty.png": (b"", "the file is empty"),
        "b/page.jpg": (b"<html>", "not a PNG"),
        "b/phone.heic": (b"....ftypheic", "not a PNG"),
        "b/large.png": (noise(40, 40), "more than 1,000 pixels"),
        "b/nan.tif": (np.full((8, 8), np.nan, np.float32), "some pixels are NaN"),
    }
    folder = make_folder({"a/z.png": 1, "b/z.png": 2} | {name: data for name, (data, _) in bad.items()})
    (folder / "a/link.png").symlink_to(folder / "nowhere.png")
    with pytest.raises(UserError, match="(?s)7 of 9 images.*link.png.*--skip_bad_images") as error:
        open_target(str(folder), options, "ab")
    assert all(f"{name}: {cause}" in str(error.value) for name, (_, cause) in bad.items())
    images = open_target(str(folder), replace(options, skip_bad_images=True), "ab")
    assert contents(images) == [(1, "a"), (2, "b")]
    assert images.load_all((4, 4, 1)).names == ["a/z.png", "b/z.png"]
    assert "a/cut.png" in caplog.text
