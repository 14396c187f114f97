"""Prepared TFDS data sets, ours and others', as image sets. TFDS is imported only when it is needed."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cdcgen_jax.data import limits
from cdcgen_jax.data.cache import Cache
from cdcgen_jax.data.classes import NO_LABEL, clean_name
from cdcgen_jax.data.downloads import REMOTES, fetch
from cdcgen_jax.data.folders import choose_splits
from cdcgen_jax.data.image_set import ImageSet
from cdcgen_jax.data.messages import log, some
from cdcgen_jax.data.store import Encoded, Reader, open_encoded
from cdcgen_jax.data.values import DataOptions
from cdcgen_jax.errors import UserError

Builder = Any


@contextmanager
def _root_logger_kept() -> Iterator[None]:
    """TFDS logs through absl, which configures the root logger for good if it finds no handler there."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _feature_key(builder: Builder, kind: type, usual: str) -> str | None:
    """The feature of a kind that is supervised, else the one with the usual name, else the first."""
    features = builder.info.features
    keys = [key for key, feature in features.items() if isinstance(feature, kind)]
    return next((key for key in (*(builder.info.supervised_keys or ()), usual, *keys) if key in keys), None)


def _tfrecords(path: Path) -> Iterator[bytes]:
    """A record is its length (8 bytes), a checksum (4), the data and a checksum (4)."""
    with open(path, "rb") as file:
        while header := file.read(12):
            yield file.read(int.from_bytes(header[:8], "little") + 4)[:-4]


def _array_records(path: Path) -> Iterator[bytes]:
    from array_record.python.array_record_module import ArrayRecordReader

    reader = ArrayRecordReader(str(path))
    count = reader.num_records()
    for start in range(0, count, 256):
        yield from reader.read(start, min(count, start + 256))
    reader.close()


def _values(builder: Builder, splits: list[str], key: str) -> Iterator[Any]:
    """One feature of every example, undecoded. Reading the shards directly needs no TensorFlow."""
    from google.protobuf.message import DecodeError
    from tensorflow_datasets.proto import tf_example_pb2

    for split in splits:
        count = 0
        for path in builder.info.splits[split].filepaths:
            records = _array_records if ".array_record" in path.name else _tfrecords
            try:
                for record in records(path):
                    count += 1
                    yield tf_example_pb2.Example.FromString(record).features.feature[key]
            except (OSError, RuntimeError, DecodeError) as error:
                raise UserError(f"{path} cannot be read ({error}). Prepare the data set again.") from error
        if count != builder.info.splits[split].num_examples:
            raise UserError(f"{builder.data_dir}: the split {split!r} is incomplete. Prepare it again.")


def _write_index(name: str, get_builder: Callable[[], Builder], folder: Path) -> None:
    """Saves all but the pixels, so that a later load does not need TFDS."""
    builder = get_builder()
    from tensorflow_datasets import features

    info = builder.info
    is_dict = isinstance(info.features, features.FeaturesDict)
    if not is_dict or not (image_key := _feature_key(builder, features.Image, "image")):
        raise UserError(f"{name} has no image feature. Name an image data set.")
    if info.file_format and info.file_format.value not in ("tfrecord", "array_record"):
        raise UserError(f"{name} is stored as {info.file_format.value}. Prepare it as array_record.")
    train, test = choose_splits(list(info.splits))
    if train is None and len(info.splits) != 1:
        raise UserError(f"{name} has no split called train, only {some(list(info.splits))}. Use a folder.")
    splits = [split for split in (train, test) if split] if train else list(info.splits)
    counts = [info.splits[split].num_examples for split in splits]
    limits.check_image_count(sum(counts), name)
    labels = [NO_LABEL] * sum(counts)
    class_names: list[str] = []
    if label_key := _feature_key(builder, features.ClassLabel, "label"):
        labels = [value.int64_list.value[0] for value in _values(builder, splits, label_key)]
        class_names = info.features[label_key].names or [str(index) for index in range(max(labels) + 1)]
    np.save(folder / "labels.npy", np.array(labels, np.int32))
    index = {"image_key": image_key, "splits": splits, "train_count": counts[0], "class_names": class_names}
    (folder / "index.json").write_text(json.dumps(index))


def _open(name: str, get_builder: Callable[[], Builder], store: Cache, options: DataOptions) -> ImageSet:
    folder = store.entry("index", partial(_write_index, name, get_builder))
    index = json.loads((folder / "index.json").read_text())

    def readers() -> Iterator[Reader]:
        for value in _values(get_builder(), index["splits"], index["image_key"]):
            yield partial(bytes, value.bytes_list.value[0])

    class_names = tuple(map(clean_name, index["class_names"]))
    encoded = Encoded(name, readers, index["train_count"], np.load(folder / "labels.npy"), class_names)
    return open_encoded(encoded, store, options)


def open_built_in(name: str, options: DataOptions) -> ImageSet:
    """One of our own builders' sets, which is downloaded and prepared on first use."""

    @cache
    def get_builder() -> Builder:
        files = fetch(name, options)
        log.info("Preparing %s in %s. This happens once.", name, options.cache_dir)
        from cdcgen_jax.data import builders

        with _root_logger_kept():
            return builders.prepare(name, files, options.cache_dir / "tfds")

    return _open(name, get_builder, Cache(options, name, REMOTES[name].checksums.values()), options)


@_root_logger_kept()
def _find_prepared(name: str, options: DataOptions) -> Builder:
    from tensorflow_datasets.core import constants, read_only_builder, registered

    folders = [options.cache_dir, options.cache_dir / "tfds", Path(constants.DATA_DIR).expanduser()]
    for folder in folders:
        try:
            return read_only_builder.builder_from_files(name, data_dir=str(folder))
        except registered.DatasetNotFoundError:
            continue
        except ValueError as error:
            raise UserError(
                f"tfds:{name} cannot be opened ({error}). Use tfds:NAME[/CONFIG][:VERSION]."
            ) from error
    raise UserError(
        f"tfds:{name} is not prepared in {some([str(folder) for folder in folders])}. Prepare it with "
        f"`tfds build {name}`, or pass the folder that holds it as --data_dir. A set with configs is "
        "named tfds:NAME/CONFIG."
    )


def open_prepared(name: str, options: DataOptions) -> ImageSet:
    """Any image data set that TFDS has prepared on this machine. Nothing is downloaded."""
    builder = _find_prepared(name, options)
    folder = Path(builder.data_dir).resolve()
    state = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(folder.iterdir())]
    return _open(f"tfds:{name}", lambda: builder, Cache(options, f"tfds:{folder}", state), options)
