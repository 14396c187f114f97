"""t-SNE, the copying measure and the pictures' encodings."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image
from sklearn.manifold import trustworthiness

from cdcgen_jax.reporting import charts, copying, grids, markup, tsne
from tests import tiny


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_tsne_keeps_neighbours_better_than_a_projection():
    points = tiny.domains()[0].reshape(-1, 64).astype(np.float32)
    projected = np.linalg.svd(points - points.mean(0), full_matrices=False)[0][:, :2]
    assert trustworthiness(points, tsne.embed(points)) > max(0.97, trustworthiness(points, projected))


@pytest.mark.parametrize("points", [np.zeros((5, 4)), np.eye(2), np.r_[np.eye(3), [[np.nan, np.inf, 0]]]])
def test_tsne_places_degenerate_points(points):
    places = tsne.embed(points.astype(np.float32))
    assert places.shape == (len(points), 2) and ((places >= 0) & (places <= 1)).all()


@pytest.mark.parametrize("repeats", [1, 2])
def test_copies_are_told_from_new_images_even_if_the_training_set_has_duplicates(repeats, monkeypatch):
    monkeypatch.setattr(copying, "BLOCK_VALUES", 64 * 50)
    images, _, inverted, _ = tiny.domains()
    training = np.concatenate([images] * repeats)
    fresh = copying.measure_copying(255 - inverted, images, training)
    assert 0.9 < fresh.ratio < 1.1 and fresh.near_copies(fresh.distances) == 0
    copied = copying.measure_copying(images[::3] ^ 1, images, training)
    assert copied.ratio < 0.1 and copied.near_copies(copied.distances) == 1
    np.testing.assert_array_equal(copied.nearest, images[::3])
    np.testing.assert_allclose(copied.distances, 1, atol=0.01)


def test_identical_training_images_give_no_copying_measure():
    images = np.zeros((5, 8, 8, 1), np.uint8)
    assert copying.measure_copying(noise(5, 8, 8, 1), images, images) is None


@pytest.mark.parametrize("shape", [(8, 8, 1), (12, 20, 3), (128, 64, 1)])
def test_a_grid_reads_back(shape):
    cells = noise(2, 3, *shape)
    np.testing.assert_array_equal(grids.read_grid(grids.grid_png(cells), shape), cells)


def test_pictures_are_exact_unless_they_are_too_large():
    pixels = noise(100, 100, 3)

    def embedded(most):
        return base64.b64decode(re.search(r'base64,(.*)"', markup.image(pixels, "", most))[1])

    np.testing.assert_array_equal(Image.open(io.BytesIO(embedded(40_000))), pixels)
    assert len(embedded(3000)) <= 3000


def test_curves_leave_out_what_was_not_finite():
    rows = [{"stage": "guide", "step": s, "loss": v} for s, v in ((10, 2.0), (20, None), (30, 1.0))]
    [chart] = charts.curves(rows)
    assert f'points="{charts.LEFT}.0,{charts.TOP}.0 {charts.RIGHT}.0,{charts.BOTTOM}.0"' in chart
    assert "nan" not in charts.curves(rows[:1])[0]
