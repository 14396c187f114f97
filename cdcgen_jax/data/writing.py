"""Images as a .npz or a folder of PNGs, and tables as CSV, a batch at a time."""

import io
import json
import os
import shutil
import tempfile
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
from PIL import Image, PngImagePlugin

from cdcgen_jax.data.file_names import MANIFEST, class_folders, png_names
from cdcgen_jax.data.parallel import parallel_map
from cdcgen_jax.data.staging import staged_file, staged_folder
from cdcgen_jax.data.tables import write_rows
from cdcgen_jax.data.values import Split

# The marks by which --overwrite knows our own files.
_SOFTWARE = "cdcgen"
_MANIFEST_START = b'{\n  "software": "cdcgen"'
_PNG_MARK = b"tEXtSoftware\0cdcgen"
_LABELS = "labels.csv"


def _manifest_bytes(manifest: dict[str, Any]) -> bytes:
    fields = {"software": _SOFTWARE} | manifest | {"software": _SOFTWARE}
    return json.dumps(fields, indent=2, default=str).encode() + b"\n"


def _head(path: Path, size: int = 128) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _is_our_npz(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return archive.comment.startswith(_MANIFEST_START)


def _is_our_folder_file(path: Path) -> bool:
    if path.name in (MANIFEST, _LABELS):
        manifest = path.with_name(MANIFEST)
        return manifest.is_file() and _head(manifest).startswith(_MANIFEST_START)
    return _PNG_MARK in _head(path)


def _open_csv(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _counted(batches: Iterable[Split], count: int) -> Iterator[Split]:
    seen = 0
    for batch in batches:
        seen += len(batch.images)
        yield batch
    if seen != count:
        raise ValueError(f"Expected {count} images to write, but got {seen}.")


def _start_array(archive: zipfile.ZipFile, key: str, dtype: str, shape: tuple[int, ...]) -> IO[bytes]:
    member = archive.open(f"{key}.npy", "w", force_zip64=True)
    np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
    return member


def _write_npz(
    path: Path, batches: Iterator[Split], count: int, class_names: Sequence[str], manifest: dict[str, Any]
) -> None:
    first = next(batches, Split(np.empty((0, 0, 0, 1), np.uint8)))
    # A zip takes one member at a time, so the labels wait in a file.
    with zipfile.ZipFile(path, "w") as archive, tempfile.TemporaryFile(dir=path.parent) as labels:
        archive.comment = _manifest_bytes(manifest)[: 2**16 - 1]
        with _start_array(archive, "images", "|u1", (count, *first.images.shape[1:])) as member:
            for batch in chain([first], batches):
                member.write(np.asarray(batch.images, np.uint8).tobytes())
                if batch.labels is not None:
                    labels.write(np.asarray(batch.labels, "<i4").tobytes())
        if first.labels is not None:
            labels.seek(0)
            with _start_array(archive, "labels", "<i4", (count,)) as member:
                shutil.copyfileobj(labels, member)
            if class_names:
                with archive.open("class_names.npy", "w") as member:
                    np.lib.format.write_array(member, np.array(class_names, str))


def _save_png(job: tuple[Path, np.ndarray, str, str]) -> tuple[str, str]:
    folder, pixels, name, label = job
    mark = PngImagePlugin.PngInfo()
    mark.add_text("Software", _SOFTWARE)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(os.path.join(folder, name), "PNG", pnginfo=mark)
    return name, label


def _write_pngs(folder: Path, batches: Iterator[Split], count: int, class_names: Sequence[str]) -> None:
    """Images are saved by number. Named ones are renamed at the end, when all collisions are known."""
    subfolders, digits = class_folders(class_names), len(str(max(0, count - 1)))
    names: list[str] = []

    def jobs() -> Iterator[tuple[Path, np.ndarray, str, str]]:
        number, made = 0, set()
        for batch in batches:
            names.extend(batch.names or ())
            labels = [None] * len(batch.images) if batch.labels is None else np.asarray(batch.labels).tolist()
            for pixels, label in zip(np.asarray(batch.images), labels, strict=True):
                name = f"{number:0{digits}}.png"
                if batch.names is not None:
                    name = f".{name}"
                elif label is not None:
                    if label not in made:
                        (folder / subfolders[label]).mkdir()
                        made.add(label)
                    name = f"{subfolders[label]}/{name}"
                yield folder, pixels, name, "" if label is None else class_names[label]
                number += 1

    saved = parallel_map(_save_png, jobs())
    if (first := next(saved, None)) is None:
        return
    rows: Iterable[tuple[str, str]] = chain([first], saved)
    if names:
        rows = _rename(folder, list(rows), png_names(names))
    if not first[1]:
        deque(rows, maxlen=0)  # Drawing the rows is what saves the images.
        return
    with _open_csv(folder / _LABELS) as file:
        write_rows(file, chain([("file", "label")], rows))


def _rename(folder: Path, rows: list[tuple[str, str]], names: list[str]) -> Iterator[tuple[str, str]]:
    for (numbered, label), name in zip(rows, names, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / numbered).rename(folder / name)
        yield name, label


def write_images(
    path: str | Path,
    batches: Iterable[Split],
    *,
    count: int,
    class_names: Sequence[str] | None,
    manifest: dict[str, Any],
    overwrite: bool,
) -> None:
    """Writes `count` images to a .npz or, for any other path, a folder of PNGs.

    The path is checked before the first batch is drawn, and is untouched if anything fails.
    """
    path, counted, classes = Path(path).expanduser(), _counted(batches, count), tuple(class_names or ())
    manifest = {"count": count} | manifest
    if path.suffix.lower() == ".npz":
        with staged_file(path, overwrite, _is_our_npz) as file:
            _write_npz(file, counted, count, classes, manifest)
    else:
        with staged_folder(path, overwrite, _is_our_folder_file) as folder:
            _write_pngs(folder, counted, count, classes)
            (folder / MANIFEST).write_bytes(_manifest_bytes(manifest | {"class_names": classes}))


def write_table(
    path: str | Path, header: Sequence[str], rows: Iterable[Sequence[str | float]], *, overwrite: bool
) -> None:
    """Writes a CSV in which no cell runs as a formula. It overwrites only a table with the same header."""
    line = io.StringIO()
    write_rows(line, [header])
    start = line.getvalue().encode()
    with (
        staged_file(Path(path).expanduser(), overwrite, lambda old: _head(old, len(start)) == start) as stage,
        _open_csv(stage) as file,
    ):
        write_rows(file, chain([header], rows))
