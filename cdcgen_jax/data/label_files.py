"""Matching the rows of label files to the images that they mean."""

import posixpath
from collections.abc import Sequence
from functools import cached_property

from cdcgen_jax.data.classes import clean_name
from cdcgen_jax.data.messages import lines
from cdcgen_jax.data.tables import LabelRow, read_labels
from cdcgen_jax.data.trees import Tree
from cdcgen_jax.errors import UserError


def _tails(path: str) -> list[str]:
    """For a/b/c: a/b/c, b/c and c, without regard to case."""
    parts = clean_name(path).casefold().split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


class _Finder:
    """Finds images under one folder by the ways in which people write their paths."""

    def __init__(self, images: Sequence[str], folder: str) -> None:
        self._images = {name.removeprefix(folder): name for name in images if name.startswith(folder)}

    @cached_property
    def _by_tail(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for relative in self._images:
            for tail in _tails(relative):
                for key in (tail, posixpath.splitext(tail)[0]):
                    index.setdefault(key, []).append(relative)
        return index

    def find(self, written: str) -> list[str]:
        """The exact path, else paths that end as written, else a path that the written one ends with."""
        path = posixpath.normpath(written.replace("\\", "/"))
        if exact := self._images.get(written) or self._images.get(path):
            return [exact]
        whole, *shorter = _tails(path)
        found = self._by_tail.get(whole, [])
        for tail in shorter:
            found = found or [name for name in self._by_tail.get(tail, []) if _tails(name)[0] == tail]
        return [self._images[name] for name in found[:2]]


def _rows(tree: Tree, table: str) -> list[LabelRow]:
    try:
        data = tree.read(table)
    except UserError as error:
        raise UserError(f"{tree.path / table}: {error}. Mend or remove it.") from error
    return read_labels(data, str(tree.path / table))


def match_labels(tree: Tree, tables: Sequence[str], images: Sequence[str]) -> dict[str, LabelRow]:
    """Each listed image's row. Paths are relative to their label file. All faults are reported at once."""
    matched: dict[str, LabelRow] = {}
    faults = []
    for table in tables:
        finder = _Finder(images, table[: table.rfind("/") + 1])
        for row in _rows(tree, table):
            found = finder.find(row.file)
            if not found:
                fault = "is missing, or is not an image" if row.file else "(an empty cell) names no file"
            elif len(found) > 1:
                fault = f"could be {found[0]!r} or {found[1]!r}; give its whole path"
            elif clean_name((first := matched.setdefault(found[0], row)).label) != clean_name(row.label):
                fault = f"has conflicting labels: {row.label!r} here, {first.label!r} in row {first.number}"
            else:
                continue
            faults.append(f"{table}, row {row.number}: {row.file!r} {fault}")
    if faults:
        raise UserError(
            f"{tree.path}: the labels do not fit the files:{lines(faults)}Mend or delete the rows."
        )
    return matched
