"""The time and peak memory of whole processes: the command line, and loading and writing folders."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import loading
from benchmarks.speed import launcher, timing
from benchmarks.speed.results import Row, row
from benchmarks.speed.workload import bundled_examples
from cdcgen_jax import data
from cdcgen_jax.run.folder import RunFolder

CDCGEN = ("-m", "cdcgen_jax.main")
COUNT = 100
REFUSED = 2


class Finished(NamedTuple):
    seconds: float
    peak: float
    output: list[str]

    @property
    def figures(self) -> dict[str, float]:
        return {"Whole process, s": self.seconds, "Peak MiB": self.peak}


def python(*arguments: str, expected: int = 0, **environment: str) -> Finished:
    command = [sys.executable, *arguments]
    result = subprocess.run(
        [sys.executable, "-IS", launcher.__file__, *command],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=True,
    )
    *output, last = result.stdout.splitlines()
    status, seconds, peak = json.loads(last)
    if status != expected:
        sys.exit(f"{shlex.join(command)} ended with status {status}:\n{result.stderr}")
    return Finished(seconds, peak, output)


def setting_flags(options: Namespace) -> list[str]:
    return [f"--config.{key}={value}" for key, value in options.settings.items()]


def _repeated(arguments: list[str], options: Namespace, expected: int = 0) -> dict[str, float]:
    """The median of the calls after the first, which fills the caches."""
    first, *later = (python(*CDCGEN, *arguments, expected=expected) for _ in range(1 + options.repeats))
    return sorted(later)[len(later) // 2].figures | {f"First call, {options.caches}, s": first.seconds}


def start_up(options: Namespace) -> Iterator[Row]:
    often = Namespace(repeats=max(options.repeats, timing.MIN_ROUNDS), caches=options.caches)
    yield row("--help", (), None, _repeated(["--help"], often))
    yield row("a refused flag", (), None, _repeated(["--no_such_flag"], often, REFUSED))


def inference(run: Path, options: Namespace) -> Iterator[Row]:
    """From and to folders of PNGs."""
    shape = RunFolder(run).read_model().record.config.shape
    with tempfile.TemporaryDirectory() as scratch:
        parts, pngs = [data.Split(bundled_examples("source", shape, COUNT).images, None)], f"{scratch}/input"
        data.write_images(pngs, parts, count=COUNT, class_names=None, manifest={}, overwrite=False)
        reading = [f"--input={pngs}", f"--data_dir={scratch}/data"]
        for mode, out, flags in (
            ("sample", "samples", [f"--count={COUNT}"]),
            ("translate", "translated", reading),
            ("label", "labels.csv", reading),
            ("score", "scores.csv", reading),
        ):
            arguments = [
                f"--mode={mode}",
                f"--workdir={run}",
                f"--out={scratch}/{out}",
                "--overwrite",
                *flags,
            ]
            yield row(mode, shape, COUNT, _repeated(arguments, options))


def evaluation(run: Path, options: Namespace) -> Iterator[Row]:
    """On a copy, since evaluation rewrites the run's report. The user's own run finds its judges in the cache."""
    config = RunFolder(run).read_record().config
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(run, Path(scratch, "run"), ignore=shutil.ignore_patterns("checkpoints"))
        flags = [] if options.workdir else [f"--data_dir={scratch}/data"]
        finished = python(*CDCGEN, "--mode=eval", f"--workdir={copy}", *flags)
    work = f"eval, {options.caches}" + (", judges as found" if options.workdir else ", training its judges")
    yield row(work, config.shape, config.eval.samples, finished.figures)


def quickstart(options: Namespace) -> Iterator[Row]:
    """Training, evaluation and the report, with no data, judge or compiled code in any cache."""
    with tempfile.TemporaryDirectory() as scratch:
        flags = [f"--workdir={scratch}/run", f"--data_dir={scratch}/data", *setting_flags(options)]
        finished = python(
            *CDCGEN, "--config=quickstart", *flags, JAX_COMPILATION_CACHE_DIR=f"{scratch}/compiled"
        )
        config = RunFolder(f"{scratch}/run").read_record().config
    yield row("quickstart, cold", config.shape, config.batch_size, finished.figures)


def folders(options: Namespace) -> Iterator[Row]:
    for count in options.files:
        with tempfile.TemporaryDirectory() as scratch:
            for work, task in (("write PNGs", "write"), ("load, cold", "load"), ("load, cached", "load")):
                call = f"loading.measure(loading.{task}, Path({scratch!r}), {count})"
                finished = python(
                    "-c", f"from pathlib import Path; from benchmarks import loading; print(*{call})"
                )
                seconds, peak = np.array(finished.output[0].split(), float)
                figures = {"Seconds": seconds, "µs a file": 1e6 * seconds / count, "Peak MiB": peak}
                yield row(work, loading.FILE_SHAPE, count, figures)
