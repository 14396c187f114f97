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
