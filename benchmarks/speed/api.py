"""The trained model's methods, as a Python user calls them."""

import functools
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

import cdcgen_jax
from benchmarks.speed import timing
from benchmarks.speed.results import Row, row
from benchmarks.speed.workload import Workload


def measure(workload: Workload, options: Namespace) -> Iterator[Row]:
    """A method's first call compiles only what the methods before it have not."""
    model = cdcgen_jax.load(workload.run)
    for name, method, inputs in (
        ("sample", model.sample, workload.target.labels),
        ("translate", model.translate, workload.source.images),
        ("label", model.predict, workload.target.images),
        ("score", model.bits_per_dim, workload.target.images),
    ):
        first = timing.once(functools.partial(method, inputs[:1]))
        for count in options.counts:
            work = functools.partial(method, inputs[np.arange(count) % len(inputs)])
            seconds = timing.typical(work, options.seconds / len(options.counts))
            figures = {
                "Images a second": count / seconds,
                "Call, ms": 1e3 * seconds,
                f"First call on one image, {options.caches}, s": first,
            }
            yield row(name, workload.shape, count, figures)
