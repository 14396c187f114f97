"""The official files of the built-in sets: found or fetched, and always checked."""

import hashlib
import http.client
import shutil
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from cdcgen_jax.data.messages import lines, log
from cdcgen_jax.data.values import DataOptions
from cdcgen_jax.errors import UserError

_TIMEOUT_SECONDS = 8


@dataclass(frozen=True)
class Remote:
    """A base URL, and the SHA-256 of each file under it."""

    url: str
    checksums: dict[str, str]


REMOTES = {
    "mnist": Remote(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        {
            "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        },
    ),
    "usps": Remote(
        "https://hastie.su.domains/ElemStatLearn/datasets/",
        {
            "zip.train.gz": "66ebf231ab51f2cf6ac1a892d0f98ccffee1079d7a5db638c1f11f366046ca16",
            "zip.test.gz": "8dacc3c6e136af6c3488de9e5113a7daf140c8c2f1f0b61c54ee02f03f1a962f",
        },
    ),
    "fashion_mnist": Remote(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        },
    ),
}


def _is_intact(path: Path, checksum: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == checksum


def _manual_file(name: str, file: str, folder: Path) -> Path | None:
    """MNIST and Fashion-MNIST share file names, so a subfolder named after the set is searched first."""
    if not folder.is_dir():
        raise UserError(
            f"--manual_dir (CDCGEN_MANUAL_DIR) names {folder}, which is not a folder. Correct it."
        )
    path = next((path for path in (folder / name / file, folder / file) if path.is_file()), None)
    if path and not _is_intact(path, REMOTES[name].checksums[file]):
        raise UserError(
            f"{path} has the wrong checksum for {name}: it is damaged, recompressed or from another set. "
            f"Download {REMOTES[name].url}{file} into {folder / name}, or drop --manual_dir."
        )
    return path


def _download(url: str, path: Path, checksum: str) -> None:
    log.info("Downloading %s", url)
    partial = path.with_name(f"{path.name}.partial")
    request = urllib.request.Request(url, headers={"User-Agent": "cdcgen"})
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as reply, partial.open("wb") as file:
            shutil.copyfileobj(reply, file)
        if not _is_intact(partial, checksum):
            raise OSError(f"{path.name} arrived with the wrong checksum")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def fetch(name: str, options: DataOptions) -> dict[str, Path]:
    """Each of a set's files, from the manual folder, an earlier download, or its official location."""
    remote, folder, manual = REMOTES[name], options.cache_dir / "downloads" / name, options.manual_folder
    paths = {
        file: (manual and _manual_file(name, file, manual)) or folder / file for file in remote.checksums
    }
    missing = [file for file, path in paths.items() if not _is_intact(path, remote.checksums[file])]
    for done, file in enumerate(missing):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            _download(remote.url + file, paths[file], remote.checksums[file])
        except (OSError, http.client.HTTPException) as error:
            raise UserError(
                f"Cannot download {name} ({error}). These files are needed:"
                f"{lines([remote.url + file for file in missing[done:]])}"
                "Put them in a folder and pass --manual_dir=FOLDER (or set CDCGEN_MANUAL_DIR), or try "
                "`cdcgen --config=quickstart`, which needs no download."
            ) from error
    return paths
