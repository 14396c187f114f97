"""Encoded images decoded once into a memory-mapped cache, and an image set on top of it."""

import hashlib
import json
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from cdcgen_jax.data.cache import Cache
from cdcgen_jax.data.decode import decode
from cdcgen_jax.data.image_set import ImageSet
from cdcgen_jax.data.messages import lines, log
from cdcgen_jax.data.parallel import parallel_map
from cdcgen_jax.data.resize import WORKING_SIDE, conform, shrink, working_side
from cdcgen_jax.data.values import DataOptions, Shape
from cdcgen_jax.errors import UserError

Reader = Callable[[], bytes]
"""Returns one image file's bytes, or raises a UserError with the cause."""

_SENSOR_DEPTHS = (8, 10, 12)
_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Encoded:
    """Image files and what is known of them without decoding. The training images come first."""

    name: str
    readers: Callable[[], Iterable[Reader]]
    train_count: int
    labels: np.ndarray
    class_names: tuple[str, ...]
    names: Sequence[str] | None = None


def _decode_one(read: Reader, side: int, depth: int) -> tuple[tuple[int, ...], bytes, int] | str:
    """The native shape, the shrunk pixels and the 16-bit peak, or why there are none."""
    try:
        pixels, peak = decode(read(), depth)
    except UserError as error:
        return str(error)
    return pixels.shape, shrink(pixels[None], side).tobytes(), peak


def _decode_all(encoded: Encoded, side: int, folder: Path, depth: int = 16) -> None:
    """Writes each image's pixels end to end, its native shape (zeros if unreadable) and its hash."""
    log.info("Decoding %s images of %s.", f"{len(encoded.labels):,}", encoded.name)
    shapes, faults, peak = array("i"), {}, 0
    results = parallel_map(partial(_decode_one, side=side, depth=depth), encoded.readers())
    with (folder / "pixels").open("wb") as pixel_file, (folder / "hashes").open("wb") as hash_file:
        for index, result in enumerate(results):
            if isinstance(result, str):
                faults[index] = result
                shapes.extend((0, 0, 0))
                continue
            shape, pixels, image_peak = result
            shapes.extend(shape)
            peak = max(peak, image_peak)
            pixel_file.write(pixels)
            if index < encoded.train_count:
                hash_file.write(hashlib.sha256(pixels).digest())
    # Cameras store 10 or 12 bits in 16-bit files, which at full scale would be nearly black.
    used = next((bits for bits in _SENSOR_DEPTHS if 0 < peak < 2**bits), depth)
    if used != depth:
        log.warning("%s: 16-bit images reach only %d, so they are read as %d-bit.", encoded.name, peak, used)
        _decode_all(encoded, side, folder, used)
        return
    np.save(folder / "shapes.npy", np.array(shapes, np.int32).reshape(-1, 3))
    (folder / "faults.json").write_text(json.dumps(faults))


def _decoded(encoded: Encoded, cache: Cache, side: int) -> Path:
    return cache.entry(f"within-{side}", partial(_decode_all, encoded, side))


def _resize_all(decoded: Path, shapes: np.ndarray, shape: Shape, folder: Path) -> None:
    """Conforms each run of equally shaped images, a few megabytes at a time."""
    starts = [0, *(np.flatnonzero((shapes[1:] != shapes[:-1]).any(axis=1)) + 1), len(shapes)]
    with (decoded / "pixels").open("rb") as source, (folder / "pixels").open("wb") as target:
        for start, end in zip(starts, starts[1:], strict=False):
            size = int(shapes[start].prod())
            step = max(1, _CHUNK_BYTES // max(size, int(np.prod(shape))))
            for first in range(start, end, step):
                chunk = np.frombuffer(source.read(size * min(step, end - first)), np.uint8)
                target.write(conform(chunk.reshape(-1, *shapes[start]), shape).tobytes())


def _pixels(encoded: Encoded, cache: Cache, native_shapes: np.ndarray, shape: Shape) -> np.ndarray:
    side = working_side(shape)
    folder = _decoded(encoded, cache, side)
    shapes = np.minimum(native_shapes, side)
    if (shapes != shape).any():
        folder = cache.entry("x".join(map(str, shape)), partial(_resize_all, folder, shapes, shape))
    return np.memmap(folder / "pixels", np.uint8, "r", shape=(len(shapes), *shape))


def _report_faults(encoded: Encoded, faults: dict[str, str], skip: bool) -> None:
    names = encoded.names
    listed = [f"{names[int(key)] if names else f'image {key}'}: {cause}" for key, cause in faults.items()]
    summary = f"{encoded.name}: {len(listed):,} of {len(encoded.labels):,} images cannot be read"
    if not skip:
        raise UserError(
            f"{summary}:{lines(listed, len(listed))}"
            "Mend or remove them, or pass --skip_bad_images to go on without them."
        )
    log.warning("%s and are skipped:%s", summary, lines(listed).rstrip())


def open_encoded(encoded: Encoded, cache: Cache, options: DataOptions) -> ImageSet:
    """Decodes the images unless the cache has them, and reports all the unreadable ones at once."""
    folder = _decoded(encoded, cache, WORKING_SIDE)
    if faults := json.loads((folder / "faults.json").read_text()):
        _report_faults(encoded, faults, options.skip_bad_images)
    shapes = np.load(folder / "shapes.npy")
    good = shapes[:, 0] > 0
    train_count = int(good[: encoded.train_count].sum())
    if not train_count:
        raise UserError(f"{encoded.name} has no readable training images. Save them as PNG or JPEG.")
    shapes = shapes[good]
    train_shapes = shapes[:train_count]
    codes = np.ravel_multi_index(tuple(train_shapes.T), train_shapes.max(axis=0) + 1)
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    height, width, channels = train_shapes[first[counts == counts.max()][-1]].tolist()
    with (folder / "hashes").open("rb") as hashes:
        digest = hashlib.file_digest(hashes, "sha256")
    digest.update(train_shapes.astype("<i4").tobytes())
    return ImageSet(
        name=encoded.name,
        class_names=encoded.class_names or None,
        native_shape=(height, width, channels),
        train_count=train_count,
        test_count=len(shapes) - train_count,
        labels=encoded.labels[good],
        names=None if encoded.names is None else list(compress(encoded.names, good)),
        pixels=partial(_pixels, encoded, cache, shapes),
        train_digest=digest.digest(),
    )
