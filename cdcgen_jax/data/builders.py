"""TFDS builders of MNIST, Fashion-MNIST and USPS that need no TensorFlow. Importing this imports TFDS."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.utils import tqdm_utils

Examples = Iterator[tuple[int, dict[str, Any]]]


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does nothing, where TFDS would look the set up on Google Cloud Storage."""


class CdcgenMnist(tfds.core.GeneratorBasedBuilder):
    """MNIST, by LeCun, Cortes and Burges. `files` are the official downloads, already checked."""

    VERSION = tfds.core.Version("1.0.0")
    SIDE = 28
    CLASS_NAMES: tuple[str, ...] = tuple("0123456789")

    def __init__(self, *, files: dict[str, Path], **options: Any) -> None:
        self._files = files
        super().__init__(file_format="array_record", **options)

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(self.SIDE, self.SIDE, 1)),
            "label": tfds.features.ClassLabel(names=self.CLASS_NAMES),
        }
        return _LocalInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            disable_shuffling=True,
        )

    def _read(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """The split's pixels and labels. IDX files are bytes after a header of 16 or 8."""
        prefix = "t10k" if split == "test" else "train"
        images = gzip.decompress(self._files[f"{prefix}-images-idx3-ubyte.gz"].read_bytes())
        labels = gzip.decompress(self._files[f"{prefix}-labels-idx1-ubyte.gz"].read_bytes())
        return np.frombuffer(images, np.uint8, offset=16), np.frombuffer(labels, np.uint8, offset=8)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Examples]:
        return {split: self._generate_examples(split) for split in ("train", "test")}

    def _generate_examples(self, split: str) -> Examples:
        pixels, labels = self._read(split)
        for index, image in enumerate(pixels.reshape(-1, self.SIDE, self.SIDE)):
            png = io.BytesIO()
            Image.fromarray(image).save(png, "PNG", compress_level=0)
            yield index, {"image": png.getvalue(), "label": int(labels[index])}


class CdcgenFashionMnist(CdcgenMnist):
    """Fashion-MNIST, by Xiao, Rasul and Vollgraf."""

    VERSION = tfds.core.Version("1.0.0")
    CLASS_NAMES = (
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    )


class CdcgenUsps(CdcgenMnist):
    """The USPS digits of Le Cun et al. (1990) and Hull (1994)."""

    VERSION = tfds.core.Version("1.0.0")
    SIDE = 16

    def _read(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        """A line is the digit, then 256 values in [−1, 1]."""
        table = np.loadtxt(self._files[f"zip.{split}.gz"], ndmin=2)
        return np.rint((table[:, 1:] + 1) * 127.5).astype(np.uint8), table[:, 0]


BUILDERS = {"mnist": CdcgenMnist, "fashion_mnist": CdcgenFashionMnist, "usps": CdcgenUsps}


@contextmanager
def _quietly() -> Iterator[None]:
    """Without TFDS's banners and progress bars, which it draws even when there is no terminal."""
    with redirect_stdout(io.StringIO()), tfds.core.utils.temporary_assignment(tqdm_utils, "_active", False):
        yield


def prepare(name: str, files: dict[str, Path], data_dir: Path) -> tfds.core.DatasetBuilder:
    """Writes the set under `data_dir` unless it is there already."""
    builder = BUILDERS[name](files=files, data_dir=data_dir)
    with _quietly():
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder
