"""Images tiled into one picture."""

import io

import numpy as np
from PIL import Image

GAP_GREY = 128
CELL_PIXELS = 48


def tile(cells: np.ndarray) -> np.ndarray:
    """Bytes of shape rows×columns×H×W×C as one image, with a grey line between the cells."""
    padded = np.pad(cells, ((0, 0), (0, 0), (0, 1), (0, 1), (0, 0)), constant_values=GAP_GREY)
    rows, columns, height, width, channels = padded.shape
    return padded.swapaxes(1, 2).reshape(rows * height, columns * width, channels)[:-1, :-1]


def png(image: np.ndarray, zoom: int = 1) -> bytes:
    """An H×W×C image, enlarged without smoothing."""
    buffer, pixels = io.BytesIO(), image.repeat(zoom, 0).repeat(zoom, 1)
    Image.fromarray(pixels[..., 0] if image.shape[-1] == 1 else pixels).save(buffer, "PNG")
    return buffer.getvalue()


def grid_png(cells: np.ndarray) -> bytes:
    """`tile`, enlarged enough to be looked at."""
    return png(tile(cells), max(CELL_PIXELS // max(cells.shape[2:4]), 1))


def read_grid(content: bytes, shape: tuple[int, int, int]) -> np.ndarray:
    """The cells that `grid_png` was given, each of `shape`."""
    height, width, channels = shape
    zoom = max(CELL_PIXELS // max(height, width), 1)
    image = np.atleast_3d(np.asarray(Image.open(io.BytesIO(content))))[::zoom, ::zoom]
    padded = np.pad(image, ((0, 1), (0, 1), (0, 0)))
    cells = padded.reshape(len(padded) // (height + 1), height + 1, -1, width + 1, channels)
    return cells.swapaxes(1, 2)[:, :, :-1, :-1]
