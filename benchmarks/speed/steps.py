"""Every stage's bare step, and its share of the machine's matrix-product rate."""

from argparse import Namespace
from collections.abc import Iterator

import jax

from benchmarks.speed import timing
from benchmarks.speed.results import Row, row
from benchmarks.speed.workload import Workload
from cdcgen_jax import planning
from cdcgen_jax.pipeline import rehearsal


def batch_sizes(workload: Workload, options: Namespace) -> list[int]:
    return options.batches or [workload.config.batch_size]


def measure(workload: Workload, options: Namespace) -> Iterator[Row]:
    def rate() -> float:
        one_device = rehearsal.matrix_product_rate(planning.training_dtype(workload.config))
        return one_device * (1 if planning.on_cpu() else jax.device_count())

    for batch_size in batch_sizes(workload, options):
        for stage in workload.stages.values():
            steps = rehearsal.BareSteps(stage, batch_size)
            first, before = timing.once(steps), rate()
            dispatch = timing.typical(steps, options.seconds)
            limit, seconds = max(before, rate()), dispatch / len(steps.steps)
            operations = rehearsal.step_operations(stage, batch_size, exact=True)
            figures = {
                "Share of the rate, %": 100 * operations / seconds / limit,
                "Step, ms": 1e3 * seconds,
                "GFLOP a step": operations / 1e9,
                "Matrix product, GFLOP/s": limit / 1e9,
                f"Compiling, {options.caches}, s": first - dispatch,
            }
            yield row(stage.name, workload.shape, batch_size, figures)
