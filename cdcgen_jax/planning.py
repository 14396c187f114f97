"""Turns the "auto" settings into numbers, from the data and the hardware. It reads no target label."""

import math
from typing import Any

import jax

from cdcgen_jax import config as configs
from cdcgen_jax.config import MAX_SIDE, MIN_SIDE, PATCH, Config
from cdcgen_jax.data import ImageSet, Shape
from cdcgen_jax.errors import UserError

STEPS = {"guide": 4000, "align": 1800, "condition": 500, "eval": 2500}
"""On a CPU, for domains of at least `FULL_COUNT` images and ten classes."""
FULL_COUNT = 7000
MIN_COUNT = 10
ACCELERATOR_EFFORT = 5
SMALL_SIDE = 16


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def training_dtype(config: Config) -> str:
    """The type of hidden layers in training. Inference is always float32."""
    return config.precision if config.precision != "auto" else "float32" if on_cpu() else "bfloat16"


def choose_size(source: Shape, target: Shape) -> tuple[int, int]:
    """The target's size, within what the hardware trains in minutes.

    A tiny target is enlarged towards 16 pixels if the source has them, since they help the guide.
    """
    side, source_side = (math.sqrt(shape[0] * shape[1]) for shape in (target, source))
    scale = min(max(side, min(source_side, SMALL_SIDE)), 32 if on_cpu() else 64) / side
    height, width = (min(max(PATCH * round(scale * n / PATCH), MIN_SIDE), MAX_SIDE) for n in target[:2])
    return height, width


def plan(requested: Config, source: ImageSet, target: ImageSet) -> Config:
    """`requested` with every "auto" value chosen."""
    for images in (source, target):
        if images.train_count < MIN_COUNT:
            raise UserError(
                f"{images.name} has {images.train_count} training images, and at least {MIN_COUNT} are needed. "
                "Add more, or check that the path is that of the whole set."
            )
    size = choose_size(source.native_shape, target.native_shape)
    size = size if requested.image_size == "auto" else configs.parse_size(requested.image_size)
    channels = requested.channels or max(source.native_shape[2], target.native_shape[2])
    classes, devices = len(source.class_names or ()), jax.device_count()

    fullness = min(max(math.sqrt(min(source.train_count, target.train_count) / FULL_COUNT), 0.25), 1)
    length = fullness * (1 if on_cpu() else ACCELERATOR_EFFORT)
    many_classes = min(math.sqrt(max(classes / 10, 1)), 5)
    # Alignment gets up to half as long again on large sets, where it steadies how well classes are kept.
    stretch = {"guide": many_classes, "align": max(fullness, 2 / 3), "condition": 1, "eval": many_classes}
    steps = {name: count * length * stretch[name] for name, count in STEPS.items()}
    # Less effort makes a worse model, but must not make a worse judge of it.
    steps = {name: count * (1 if name == "eval" else requested.effort) for name, count in steps.items()}
    wide = 1 if on_cpu() else 2
    chosen: dict[str, Any] = {
        "batch_size": devices * max(math.ceil((64 if on_cpu() else 128) / devices), 1 if on_cpu() else 16),
        "flow.width": wide * 96,
        "guide.width": wide * (32 if classes <= 50 else 64),
        "align.critic_width": wide * 24,
        **{f"{name}.steps": 10 * math.ceil(count / 10) for name, count in steps.items()},
    }
    given = configs.as_flat(requested)
    chosen = {key: given[key] or value for key, value in chosen.items()}
    chosen |= {f"{name}.steps": 0 for name in ("guide", "align") if not given[f"{name}.enabled"]}
    return configs.from_dict(chosen | {"image_size": f"{size[0]}x{size[1]}", "channels": channels}, requested)


def check_batch_size(batch_size: int) -> None:
    devices = jax.device_count()
    if batch_size % devices:
        nearest = devices * max(round(batch_size / devices), 1)
        raise UserError(
            f"The batch size is global, and {batch_size} does not divide among {devices} devices. "
            f"The nearest that does is --config.batch_size={nearest}."
        )


def describe(config: Config) -> str:
    height, width, channels = config.shape
    stages = ", ".join(f"{name} {steps}" for name, steps in config.stage_steps.items())
    return (
        f"Model: {height}×{width}×{channels}, flow width {config.flow.width}, batch {config.batch_size}, "
        f"{training_dtype(config)} on {hardware()}. Steps: {stages}."
    )


def hardware() -> str:
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} × {jax.devices()[0].device_kind}{hosts}"
