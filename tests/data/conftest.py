"""Small image folders, and a cache that belongs to the test."""

import numpy as np
import pytest
from PIL import Image

from cdcgen_jax.data import DataOptions


@pytest.fixture
def options(tmp_path, monkeypatch):
    monkeypatch.delenv("CDCGEN_MANUAL_DIR", raising=False)
    return DataOptions(data_dir=tmp_path / "cache")


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.integers(0, 256, shape, dtype=np.uint8)


@pytest.fixture
def make_folder(tmp_path):
    """Makes a folder from {name: content}. A number stands for an 8×8 image of that grey level."""

    def make(files, name="images"):
        for relative, content in files.items():
            path = tmp_path / name / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, int):
                content = np.full((8, 8), content, np.uint8)
            if isinstance(content, np.ndarray):
                Image.fromarray(content).save(path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return make


@pytest.fixture
def contents():
    """An image set as a list of (grey level of the first pixel, class name or None)."""

    def read(images):
        split = images.load_all(images.native_shape)
        levels = split.images[:, 0, 0, 0].tolist()
        if split.labels is None:
            return [(level, None) for level in levels]
        return [(level, images.class_names[label]) for level, label in zip(levels, split.labels, strict=True)]

    return read
