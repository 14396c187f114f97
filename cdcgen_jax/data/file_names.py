"""Class and image names as paths that stay inside their folder, on any file system."""

import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

from cdcgen_jax.data.classes import clean_name
from cdcgen_jax.data.trees import TABLE_NAMES, is_clutter

MANIFEST = "manifest.json"

_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MAX_BYTES = 240


def _safe_part(name: str) -> str:
    """One path component, with what it may not contain written as %XX."""
    part = _FORBIDDEN.sub(lambda match: _escape(match[0]), name) or "_"
    if is_clutter(part) or _DEVICE.fullmatch(part) or part.lower() in (MANIFEST, *TABLE_NAMES):
        part = _escape(part[0]) + part[1:]
    if len(encoded := part.encode()) > _MAX_BYTES:
        ending = hashlib.sha256(encoded).hexdigest()[:8] + posixpath.splitext(part)[1][:5]
        part = f"{encoded[: _MAX_BYTES - 40].decode(errors='ignore')}~{ending}"
    return part


def _escape(character: str) -> str:
    return f"%{ord(character):02X}" if character.isascii() else quote(character, errors="surrogatepass")


def _fold(name: str) -> str:
    return clean_name(name).casefold()


def _distinct(names: Sequence[str], suffix: str = "") -> list[str]:
    """Numbers the names that a file system which ignores case would take for an earlier one."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        candidate = name
        while seen[_fold(candidate)]:
            seen[_fold(name)] += 1
            candidate = f"{name}~{seen[_fold(name)]}"
        seen[_fold(candidate)] += 1
        result.append(candidate + suffix)
    return result


def class_folders(class_names: Sequence[str]) -> list[str]:
    return _distinct([_safe_part(name) for name in class_names])


def png_names(names: Sequence[str]) -> list[str]:
    """The relative names as .png. Beside a.png, a.jpg becomes a.jpg.png."""
    paths = ["/".join(map(_safe_part, name.split("/"))) for name in names]
    split = [posixpath.splitext(path) for path in paths]
    uses = Counter(_fold(stem) for stem, _ in split)
    stems = [
        stem if uses[_fold(stem)] == 1 or suffix.lower() == ".png" else stem + suffix
        for stem, suffix in split
    ]
    return _distinct(stems, ".png")
