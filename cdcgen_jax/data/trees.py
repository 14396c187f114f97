"""The images and label files of a folder or a zip, by relative name. A zip is never unpacked."""

import os
import threading
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from cdcgen_jax.data import limits
from cdcgen_jax.data.decode import is_image_name
from cdcgen_jax.errors import UserError

TABLE_NAMES = ("labels.csv", "labels.tsv", "labels.xlsx")
_SYSTEM_NAMES = ("__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Tree:
    """`stamps` has, for each file, a number that changes when the file does.

    `read` raises a UserError that gives only the cause.
    """

    path: Path
    stamps: dict[str, int]
    read: Callable[[str], bytes]


def is_clutter(part: str) -> bool:
    """Whether a file or folder is hidden, or was left by an operating system."""
    return part.startswith(".") or part.lower() in _SYSTEM_NAMES


def _is_wanted(file_name: str) -> bool:
    return is_image_name(file_name) or file_name.lower() in TABLE_NAMES


def _check_file_size(size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise UserError(f"larger than {limits.MAX_FILE_BYTES:,} bytes; shrink it")


def _stamp(path: os.PathLike[str]) -> int:
    try:
        status = os.stat(path)
    except OSError:  # A broken link, which is reported when it is read.
        return 0
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[tuple[str, int]]:
    """Follows symbolic links, except those that lead back up."""
    if (real := os.path.realpath(folder)) in ancestors:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_clutter(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
            elif _is_wanted(entry.name) and (entry.is_file() or entry.is_symlink()):
                yield prefix + entry.name, _stamp(entry)
            elif entry.is_symlink() and not os.path.exists(entry) and "." not in entry.name:
                raise UserError(f"{entry.path} is a link to a folder that is missing. Mend or remove it.")


def _file_reader(folder: Path) -> Callable[[str], bytes]:
    root = os.path.abspath(folder)

    def read(name: str) -> bytes:
        try:
            with open(os.path.join(root, name), "rb", buffering=0) as file:
                _check_file_size(os.fstat(file.fileno()).st_size)
                return file.read()
        # Other errors may pass, so they must not be cached as faults of the file.
        except (FileNotFoundError, PermissionError) as error:
            raise UserError(f"cannot be opened ({error.strerror})") from error

    return read


def folder_tree(path: Path) -> Tree:
    stamps: dict[str, int] = {}
    try:
        for name, stamp in _walk(str(path), "", frozenset()):
            stamps[name] = stamp
            limits.check_image_count(len(stamps), path)
    except OSError as error:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. Check its permissions.") from error
    return Tree(path, stamps, _file_reader(path))


def single_file_tree(path: Path) -> Tree:
    return Tree(path, {path.name: _stamp(path)}, _file_reader(path.parent))


def _zip_members(archive: zipfile.ZipFile, path: Path) -> dict[str, zipfile.ZipInfo]:
    """The wanted members, named without the one folder that may wrap them all."""
    members = {}
    for member in archive.infolist():
        parts = [part for part in member.filename.replace("\\", "/").split("/") if part not in ("", ".")]
        if member.is_dir() or not parts or not _is_wanted(parts[-1]):
            continue
        if ".." in parts or PureWindowsPath(member.filename).root:
            raise UserError(
                f"{path}: the member {member.filename!r} points outside the archive. Zip the folder again."
            )
        if not any(map(is_clutter, parts)):
            members["/".join(parts)] = member
    if len({name.partition("/")[0] for name in members}) == 1 and all("/" in name for name in members):
        return {name.partition("/")[2]: member for name, member in members.items()}
    return members


def zip_tree(path: Path) -> Tree:
    try:
        archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path} has file names that are not UTF-8. Unpack it, and pass the folder."
        ) from error
    except (OSError, zipfile.BadZipFile, NotImplementedError) as error:
        raise UserError(f"{path} cannot be read as a zip ({error}). Copy or make it again.") from error
    members = _zip_members(archive, path)
    limits.check_image_count(len(members), path)
    limits.check_unpacked_size(archive, limits.MAX_ZIP_BYTES, path, "Unpack it, and pass the folder.")
    if any(member.flag_bits & 1 for member in members.values()):
        raise UserError(f"{path} is protected by a password. Unpack it, and pass the folder.")
    lock = threading.Lock()

    def read(name: str) -> bytes:
        member = members[name]
        _check_file_size(member.file_size)
        try:
            with lock, archive.open(member) as file:
                return file.read(member.file_size + 1)
        except Exception as error:  # Each compression method has errors of its own.
            raise UserError(f"cannot be unpacked ({error})") from error

    return Tree(path, {name: hash((item.file_size, item.CRC)) for name, item in members.items()}, read)
