"""A run's stages with untrained weights, to compile them early, count their work or time them."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from cdcgen_jax import devices, planning
from cdcgen_jax.config import Config
from cdcgen_jax.models.networks import build_networks
from cdcgen_jax.training import align, condition, guide, loop, moments
from cdcgen_jax.training.stage import Batch, Examples, Stage, trained_weights

USUAL_SHARE_OF_RATE = 0.25
COMPILE_SECONDS = 40


def untrained_stages(config: Config, classes: int, source: Examples, target: Examples) -> list[Stage]:
    networks, rng = build_networks(config, classes, planning.training_dtype(config)), np.random.default_rng(0)
    stages, weights = [], {"scarce": np.zeros(classes, bool)}
    if networks.guide:
        stages.append(guide.guide_stage(networks.guide, config.guide, config.augment, source, target))
        weights |= trained_weights(stages[-1].start(rng))
    stages.append(align.align_stage(networks, config.align, config.augment, source, target, weights))
    weights |= trained_weights(stages[-1].start(rng))
    mixture = {"mixture": moments.standard_mixture(classes, math.prod(config.shape))._asdict()}
    examples = {"s": source, "t": target} if networks.guide else {"s": source}
    return [*stages, condition.condition_stage(networks, config.condition, examples, weights | mixture)]


class BareSteps:
    """One dispatch of a stage's step, compiled as the loop compiles it, on batches that are already drawn."""

    def __init__(self, stage: Stage, batch_size: int) -> None:
        self.steps = range(loop.steps_per_dispatch())
        [self._batches] = loop.draw_dispatches(stage, 0, batch_size, self.steps)
        self._dispatch = loop.compile_dispatch(stage.step, len(self.steps))
        self._state, self._frozen = devices.replicate((stage.start(np.random.default_rng(0)), stage.frozen))

    def __call__(self, dispatches: int = 1) -> None:
        for _ in range(dispatches):
            self._state, metrics = self._dispatch(self._state, self._frozen, self._batches)
        jax.block_until_ready(metrics)


def compile_meanwhile(stage: Stage, batch_size: int) -> None:
    """Tries an untrained stage in the background, so that the real one finds its step compiled."""
    if jax.device_count() == 1:  # Collectives must be launched in one order.
        background = ThreadPoolExecutor(1)
        background.submit(lambda: BareSteps(stage, batch_size)())
        background.shutdown(wait=False)


def step_operations(stage: Stage, batch_size: int, exact: bool = False) -> float:
    """Floating-point operations in one step on the global batch.

    The exact count takes compiling, which merges the passes that the step spells out twice.
    """
    rows = np.zeros(batch_size, np.int32)
    batches = {
        name: Batch(examples.images[rows], rows, np.zeros((batch_size, 2), np.uint32))
        for name, examples in stage.examples.items()
    }

    def on_one_device(*arguments: object) -> object:
        """Gives the step's collectives an axis of length one."""
        return jax.vmap(lambda: stage.step(*arguments), axis_size=1, axis_name=devices.AXIS)()  # type: ignore[arg-type]

    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        lowered = jax.jit(on_one_device).lower(stage.start(np.random.default_rng(0)), stage.frozen, batches)
        return ((lowered.compile() if exact else lowered).cost_analysis() or {})["flops"]


def matrix_product_rate(dtype: str) -> float:
    """Operations a second of one device on a large matrix product: the best of several tries."""
    size = 1024 if planning.on_cpu() else 8192
    matrix, product, seconds = jnp.ones((size, size), dtype), jax.jit(jnp.matmul), []
    for _ in range(12):
        began = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)


def expected_seconds(config: Config, stages: list[Stage]) -> float:
    """A rough time for training, from its operations and this machine's speed."""
    operations = sum(
        stage.steps * step_operations(stage, config.batch_size) for stage in stages if stage.steps
    )
    rate = matrix_product_rate(planning.training_dtype(config)) * (
        1 if planning.on_cpu() else jax.device_count()
    )
    # An accelerator's small steps are bound by launching kernels, at about two milliseconds each.
    return COMPILE_SECONDS + max(
        operations / (USUAL_SHARE_OF_RATE * rate), 0.002 * sum(s.steps for s in stages)
    )
