import numpy as np
import pytest
from PIL import Image

from cdcgen_jax.data import conform


@pytest.mark.parametrize("size", [(16, 16), (40, 12), (9, 50)])
def test_matches_pillow_image_by_image(noise, size):
    images = noise(5, 28, 20, 3)
    # Bicubic is Pillow's default. The order of the two passes shows in the rounding.
    expected = [Image.fromarray(image).resize((size[1], 28)).resize(size[::-1]) for image in images]
    np.testing.assert_array_equal(conform(images, (*size, 3)), np.stack(expected))


def test_an_image_does_not_depend_on_its_batch(noise):
    images = noise(6000, 28, 28, 1)
    np.testing.assert_array_equal(conform(images, (16, 16, 1))[-1:], conform(images[-1:], (16, 16, 1)))


def test_fine_stripes_become_grey():
    stripes = np.tile(np.array([0, 255], np.uint8), (1, 64, 32))[..., None]
    assert np.abs(conform(stripes, (8, 8, 1)).astype(int) - 128).max() <= 10


def test_channels():
    red = np.full((1, 4, 4, 3), (255, 0, 0), np.uint8)
    assert conform(red, (4, 4, 1))[0, 0, 0].tolist() == [76]
    assert conform(red[..., :1], (2, 2, 3))[0, 0, 0].tolist() == [255, 255, 255]


def test_empty_and_matching_batches(noise):
    assert conform(noise(0, 8, 8, 3), (4, 6, 1)).shape == (0, 4, 6, 1)
    images = noise(2, 200, 8, 1)
    assert conform(images, (200, 8, 1)) is images
