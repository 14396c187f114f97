"""Time and peak memory of writing PNG folders and of loading them, cold and cached.

    python benchmarks/loading.py [--counts 10000 100000]

Each measurement runs in a fresh process. "Cold" means an empty data cache; the files were just written,
so the operating system still holds them in memory.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from cdcgen_jax import data

FILE_SHAPE = (28, 28, 1)
MODEL_SHAPE = (16, 16, 1)
BATCH = 1000

Task = Callable[[Path, int], None]


def write(folder: Path, count: int) -> None:
    def batches() -> Iterator[data.Split]:
        rng = np.random.default_rng(0)
        for start in range(0, count, BATCH):
            labels = np.arange(start, min(count, start + BATCH)) % 10
            yield data.Split(rng.integers(0, 256, (len(labels), *FILE_SHAPE), np.uint8), labels)

    classes = list("0123456789")
    data.write_images(
        folder / "png", batches(), count=count, class_names=classes, manifest={}, overwrite=False
    )


def load(folder: Path, count: int) -> None:
    train, _ = data.open_source(str(folder / "png"), data.DataOptions(folder / "cache")).load(MODEL_SHAPE)
    assert len(train.images) == count


def measure(task: Task, folder: Path, count: int) -> tuple[float, float]:
    """Seconds, and the process's peak resident memory in MiB."""
    start = time.perf_counter()
    task(folder, count)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000], help="numbers of files")
    counts = parser.parse_args().counts
    print("| Files | Task | Seconds | µs a file | Peak MiB |\n|---:|---|---:|---:|---:|")
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            for name, task in (("write PNGs", write), ("load, cold", load), ("load, cached", load)):
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds, peak = pool.apply(measure, (task, Path(folder), count))
                print(f"| {count:,} | {name} | {seconds:.2f} | {seconds / count * 1e6:.0f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
