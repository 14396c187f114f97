"""Pairs of domains that stress the guide, made from real images with no image on both sides.

python -m benchmarks.pairs FOLDER [NAME ...]    writes NAME-source.npz and NAME-target.npz
"""

import argparse
import gzip
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_sample_images

from cdcgen_jax import data

Labelled = tuple[np.ndarray, np.ndarray]
Domain = tuple[Labelled, Labelled]
"""Training and test images, each with labels."""
SIDE = 16


def builtin(name: str, side: int = SIDE) -> Domain:
    train, test = data.open_source(name, data.DataOptions()).load((side, side, 1))
    return (np.array(train.images), train.labels), (np.array(test.images), test.labels)


def fashion() -> Domain:
    """Fashion-MNIST at 28×28, from the IDX files in $FASHION_MNIST_DIR (such as Debian's) if that is set."""
    if "FASHION_MNIST_DIR" not in os.environ:
        return builtin("fashion_mnist", 28)

    def read(name: str, header: int) -> np.ndarray:
        path = Path(os.environ["FASHION_MNIST_DIR"], f"{name}-ubyte.gz")
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    return tuple(
        (read(f"{split}-images-idx3", 16).reshape(-1, 28, 28, 1), read(f"{split}-labels-idx1", 8))
        for split in ("train", "t10k")
    )


def fewer(domain: Domain, count: int) -> Domain:
    """The first `count` training images, and every test image."""
    (images, labels), test = domain
    return (images[:count], labels[:count]), test


def half(domain: Domain, which: int) -> Domain:
    return tuple((images[which::2], labels[which::2]) for images, labels in domain)


def restyle(domain: Domain, change: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Domain:
    """`change` applied to float images, then brought to bytes at the pairs' size."""
    rng = np.random.default_rng(0)
    changed = [np.clip(change(images.astype(np.float32), rng), 0, 255).round() for images, _ in domain]
    return tuple(
        (data.conform(images.astype(np.uint8), (SIDE, SIDE, images.shape[-1])), labels)
        for images, (_, labels) in zip(changed, domain, strict=True)
    )


def thin_out(domain: Domain, shares: np.ndarray) -> Domain:
    """As many images as can be kept with the classes in proportion to `shares`."""
    splits = []
    for images, labels in domain:
        present = shares > 0
        unit = (np.bincount(labels)[present] / shares[present]).min()
        keep = np.sort(
            np.concatenate([np.flatnonzero(labels == c)[: int(unit * s)] for c, s in enumerate(shares)])
        )
        splits.append((images[keep], labels[keep]))
    return tuple(splits)


def uneven() -> tuple[Domain, Domain]:
    """MNIST to USPS whose class shares fall from 10 (zeros) to 1 (nines)."""
    return builtin("mnist"), thin_out(builtin("usps"), np.geomspace(10, 1, 10))


def missing() -> tuple[Domain, Domain]:
    """MNIST to USPS without its threes and sevens."""
    target = tuple((x[~np.isin(y, (3, 7))], y[~np.isin(y, (3, 7))]) for x, y in builtin("usps"))
    return builtin("mnist"), fewer(target, 3000)


def ink() -> tuple[Domain, Domain]:
    """MNIST to USPS as dark ink on grainy light paper, both of varying shade."""

    def write(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        paper, pen = (rng.uniform(*shades, (len(images), 1, 1, 1)) for shades in ((200, 250), (10, 90)))
        return paper + (pen - paper) * images / 255 + rng.normal(0, 3, images.shape)

    return builtin("mnist"), restyle(fewer(builtin("usps"), 3000), write)


def photos() -> tuple[Domain, Domain]:
    """Half of MNIST, grey, to the other half blended into colour photos as in MNIST-M: |photo − digit|."""

    def blend(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        pictures = np.stack(load_sample_images().images)
        crops = np.lib.stride_tricks.sliding_window_view(pictures, (28, 28), axis=(1, 2))
        chosen = crops[tuple(rng.integers(size, size=len(images)) for size in crops.shape[:3])]
        return np.abs(chosen.transpose(0, 2, 3, 1) - images)

    return half(builtin("mnist"), 0), restyle(fewer(half(builtin("mnist", 28), 1), 3000), blend)


def edges() -> tuple[Domain, Domain]:
    """Half of Fashion-MNIST to the Sobel edge maps of the other half."""

    def sobel(images: np.ndarray, _: np.random.Generator) -> np.ndarray:
        kernel = np.outer([1, 0, -1], [1, 2, 1]) / 4
        return np.hypot(*(ndimage.convolve(images, k[None, :, :, None]) for k in (kernel, kernel.T)))

    return restyle(half(fashion(), 0), lambda images, _: images), restyle(half(fashion(), 1), sobel)


def forms() -> tuple[Domain, Domain]:
    """USPS to MNIST as on scanned forms: black on white, speckled, and struck by a ruled line."""

    def scan(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        ruled = np.arange(28)[:, None, None] == rng.integers(4, 24, (len(images), 1, 1, 1))
        return 255.0 * ~((images > 100) | ruled | (rng.random(images.shape) < 0.02))

    return builtin("usps"), restyle(fewer(builtin("mnist", 28), 3000), scan)


def hopeless() -> tuple[Domain, Domain]:
    """Digits to clothes: the classes have nothing to do with each other."""
    return builtin("mnist"), restyle(fewer(fashion(), 3000), lambda images, _: images)


PAIRS = {pair.__name__: pair for pair in (uneven, missing, ink, photos, edges, forms, hopeless)}


def write_pair(name: str, folder: Path) -> tuple[Path, Path]:
    """The pair's two files, made unless they are there."""
    paths = folder / f"{name}-source.npz", folder / f"{name}-target.npz"
    if not all(path.exists() for path in paths):
        folder.mkdir(parents=True, exist_ok=True)
        for path, ((images, labels), (test_images, test_labels)) in zip(paths, PAIRS[name](), strict=True):
            np.savez(path, images=images, labels=labels, test_images=test_images, test_labels=test_labels)
    return paths


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(PAIRS))
    arguments = parser.parse_args()
    for pair_name in arguments.names:
        print(*write_pair(pair_name, arguments.folder))
