"""Our alignment step, sampling and translation beside PyTorch's, once both are seen to compute the same."""

import functools
import math
import sys
from argparse import Namespace
from collections.abc import Iterator

import jax
import numpy as np
import torch

from benchmarks.peer.align import Aligner
from benchmarks.peer.augment import DRAWS
from benchmarks.peer.inference import Generator
from benchmarks.peer.layers import match_arithmetic
from benchmarks.speed import timing
from benchmarks.speed.results import Row, row
from benchmarks.speed.steps import batch_sizes
from benchmarks.speed.workload import Workload, perturbed
from cdcgen_jax import devices, planning
from cdcgen_jax.inference import functional
from cdcgen_jax.inference.bulk import Bulk
from cdcgen_jax.models import encoder
from cdcgen_jax.models.bijectors import LEVELS
from cdcgen_jax.models.networks import build_networks
from cdcgen_jax.pipeline.rehearsal import BareSteps
from cdcgen_jax.training import align
from cdcgen_jax.training.stage import draw_batches

CHECKED_STEPS = 3
"""The losses of the later steps also depend on the gradients and the optimisers."""
LOSS_TOLERANCE = {"float32": 1e-3, "bfloat16": 5e-2}
"""Relative, or absolute for a loss under 1."""
GREY_TOLERANCE = 1
BLOCKS = 4
PEER_BLOCK_VALUES = 2**17
"""PyTorch is slower on the smaller blocks that we take of tiny images."""


def _require_agreement(what: str, difference: float, tolerance: float) -> float:
    if not difference <= tolerance:
        sys.exit(f"PyTorch and JAX disagree: {what} differs by {difference:.3g}; {tolerance:.3g} is allowed.")
    return difference


def _race(rivals: dict[str, timing.Work], units: int, seconds: float) -> dict[str, float]:
    """Ratios are medians over the rounds. Each call does `units` of the work."""
    for work in rivals.values():
        work()
    times = timing.in_turns(rivals, seconds)
    ratios = {f"Over {mode}": np.median(times[mode] / times["ours"]) for mode in rivals if mode != "ours"}
    milliseconds = {f"{name.title()}, ms": 1e3 * np.median(rounds) / units for name, rounds in times.items()}
    return {"Over the faster": min(ratios.values()), **ratios, **milliseconds}


def _alignment(workload: Workload, batch_size: int, device: str, options: Namespace) -> Row:
    config, stage, dtype = workload.config, workload.stages["align"], planning.training_dtype(workload.config)
    start, guide = stage.start(np.random.default_rng(0)), perturbed(stage.frozen)
    params = perturbed({name: player.params for name, player in start.players.items()})
    start = start._replace(
        players={n: player._replace(params=params[n]) for n, player in start.players.items()}
    )
    networks, weights = build_networks(config, workload.classes, dtype), params | {"guide": guide}
    peers = {
        mode: Aligner(networks, config.align, config.augment, weights, device, mode == "compiled")
        for mode in options.modes
    }

    (state, frozen), worst = devices.replicate((start, guide)), 0.0
    our_step = devices.compile_step(stage.step)
    for step in range(CHECKED_STEPS):
        batches = draw_batches(stage, 0, batch_size, step)
        state, metrics = our_step(state, frozen, batches)
        losses = {name: float(value) for name, value in metrics.items() if not name.startswith("accuracy")}
        noise = {d: np.array(align.noisy_pixels(b)) * LEVELS - b.images for d, b in batches.items()}
        uniform = jax.vmap(lambda key: jax.random.uniform(key, (DRAWS,)))
        draws = {d: np.array(uniform(b.keys[:: align.VARY_EVERY])) for d, b in batches.items()}
        for mode, peer in peers.items():
            theirs = peer.step(batches, noise, draws)
            for name in losses | theirs:
                ours = losses.get(name, np.nan)
                difference = abs(float(theirs.get(name, np.nan)) - ours) / max(abs(ours), 1)
                what = f"{name} in step {step} ({mode})"
                worst = max(worst, _require_agreement(what, difference, LOSS_TOLERANCE[dtype]))

    steps = BareSteps(stage, batch_size)
    drawn = [draw_batches(stage, 0, batch_size, step) for step in steps.steps]
    rivals = {"ours": steps} | {mode: functools.partial(peer.train, drawn) for mode, peer in peers.items()}
    figures = _race(rivals, len(drawn), options.seconds) | {"Losses differ by": worst}
    return row(f"align, {dtype}", workload.shape, batch_size, figures)


def _inference(workload: Workload, device: str, options: Namespace) -> Iterator[Row]:
    weights, shape = workload.weights, workload.shape
    bulk = Bulk(build_networks(workload.config, workload.classes), weights)
    block = max(bulk.block, PEER_BLOCK_VALUES // math.prod(shape))
    peers = {mode: Generator(weights, shape, block, device, mode == "compiled") for mode in options.modes}
    rows = np.arange(BLOCKS * block)
    labels, images = rows % workload.classes, workload.source.images[rows]
    noise = np.array(
        encoder.draw_noise(encoder.Mixture(**weights["mixture"]), functional.sample_keys(0, rows))
    )
    for name, ours, given, fixed in (
        ("sample", lambda: bulk.sample(labels, "target", 0), labels, [noise]),
        ("translate", lambda: bulk.translate(images, "target"), images, []),
    ):
        theirs = {mode: functools.partial(getattr(peer, name), given) for mode, peer in peers.items()}
        expected = ours().astype(int)
        worst = max(
            _require_agreement(
                f"a pixel of {name} ({mode})", abs(work(*fixed) - expected).max(), GREY_TOLERANCE
            )
            for mode, work in theirs.items()
        )
        figures = _race({"ours": ours} | theirs, 1, options.seconds) | {"Grey levels differ by": worst}
        yield row(name, shape, len(rows), figures)


def measure(workload: Workload, options: Namespace) -> Iterator[Row]:
    device = {"cpu": "cpu", "gpu": "cuda" if torch.cuda.is_available() else None}.get(jax.default_backend())
    if device is None or jax.device_count() > 1:
        print(
            "Skipping the peer: it needs one device that both frameworks can use, and JAX has "
            f"{planning.hardware()} beside torch {torch.__version__}. Choose one GPU with "
            "CUDA_VISIBLE_DEVICES, and a CUDA build of torch.",
            file=sys.stderr,
        )
        return
    match_arithmetic()
    for batch_size in batch_sizes(workload, options):
        torch.compiler.reset()  # PyTorch compiles one function for only so many shapes.
        yield _alignment(workload, batch_size, device, options) | {"torch": torch.__version__}
    yield from (each | {"torch": torch.__version__} for each in _inference(workload, device, options))
