"""Every setting, its default and the values it may take.

Config files edit the `ConfigDict` that `default_config` returns. `from_dict` checks it and gives the frozen
`Config` whose sections the rest of the package passes around. A default of 0 marked "auto" is chosen from the
data and the hardware by `cdcgen_jax.planning`.
"""

import dataclasses
import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ml_collections import ConfigDict

from cdcgen_jax.errors import UserError

PATCH = 4
"""Side of the pixel blocks that the flows work on; image sides are multiples of it."""
MIN_SIDE, MAX_SIDE = 8, 128


def _within(default: Any, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def _one_of(default: Any, *others: Any) -> Any:
    return field(default=default, metadata={"choices": (default, *others)})


@dataclass(frozen=True)
class FlowConfig:
    width: int = _within(0, 0, 4096)  # auto
    couplings: int = _within(4, 1, 32)
    dense_width: int = _within(192, 1, 8192)
    dense_couplings: int = _within(4, 1, 32)


@dataclass(frozen=True)
class AugmentConfig:
    zoom: float = _within(0.25, 0, 1)
    rotation: float = _within(15.0, 0, 180)
    shear: float = _within(0.25, 0, 1)
    shift: float = _within(0.08, 0, 0.5)
    elastic: float = _within(0.06, 0, 0.5)
    intensity: float = _within(1.0, 0, 2)
    polarity: float = _within(0.5, 0, 1)
    colour: float = _within(0.5, 0, 1)
    blur: float = _within(0.3, 0, 1)
    outline: float = _within(0.15, 0, 1)
    clutter: float = _within(0.3, 0, 1)


@dataclass(frozen=True)
class GuideConfig:
    enabled: bool = True
    steps: int = _within(0)  # auto
    learning_rate: float = _within(3e-3, 1e-9, 1)
    width: int = _within(0, 0, 1024)  # auto
    threshold: float = _within(0.7, 0, 1)


@dataclass(frozen=True)
class AlignConfig:
    enabled: bool = True
    steps: int = _within(0)  # auto
    learning_rate: float = _within(1.5e-3, 1e-9, 1)
    critic_learning_rate: float = _within(1.5e-3, 1e-9, 1)
    lambda_s: float = _within(3.0)
    lambda_t: float = _within(3.0)
    gamma_s: float = _within(0.1)
    gamma_t: float = _within(0.1)
    adversarial: float = _within(1.0)
    semantic: float = _within(5.0)
    class_aware: bool = True
    critic_width: int = _within(0, 0, 1024)  # auto


@dataclass(frozen=True)
class ConditionConfig:
    steps: int = _within(0)  # auto
    learning_rate: float = _within(5e-4, 1e-9, 1)
    critic_learning_rate: float = _within(3e-3, 1e-9, 1)
    beta_e: float = _within(1.0)
    beta_cr: float = _within(1.0)
    beta_cl: float = _within(0.03)
    semantic: float = _within(0.15)
    moment_matched: bool = True
    components: int = _within(32, 1, 256)
    rank: int = _within(10, 1, 256)
    width: int = _within(256, 1, 8192)


@dataclass(frozen=True)
class EvalConfig:
    enabled: bool = True
    samples: int = _within(10_000, 10, 1_000_000)
    steps: int = _within(0)  # auto


@dataclass(frozen=True)
class Config:
    source: str = ""
    target: str = ""
    seed: int = _within(0, 0, 2**32 - 1)
    image_size: str = "auto"
    channels: int = _one_of(0, 1, 3)  # auto
    batch_size: int = _within(0, 0, 65_536)  # auto
    effort: float = _within(1.0, 1e-4, 1000)
    precision: str = _one_of("auto", "float32", "bfloat16")
    checkpoint_seconds: float = _within(45.0)
    flow: FlowConfig = FlowConfig()
    augment: AugmentConfig = AugmentConfig()
    guide: GuideConfig = GuideConfig()
    align: AlignConfig = AlignConfig()
    condition: ConditionConfig = ConditionConfig()
    eval: EvalConfig = EvalConfig()

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels of the model's images, once they are chosen."""
        return (*parse_size(self.image_size), self.channels)

    @property
    def stage_steps(self) -> dict[str, int]:
        """The stages in order, with their lengths."""
        return {"guide": self.guide.steps, "align": self.align.steps, "condition": self.condition.steps}


def default_config() -> ConfigDict:
    """The defaults, for a config file to edit."""
    # Types are checked by `from_dict`, which also takes `image_size = 16` and `lambda_s = 1`.
    return ConfigDict(dataclasses.asdict(Config()), type_safe=False)


def parse_size(text: str) -> tuple[int, int]:
    """Height and width from "16" or "48x64"."""
    parts = text.lower().replace("×", "x").split("x")
    sides = [int(part) if part.strip().isdecimal() else 0 for part in parts]
    if len(sides) > 2 or any(side % PATCH or not MIN_SIDE <= side <= MAX_SIDE for side in sides):
        raise UserError(
            f"config.image_size is {text!r}. Give auto, one side (32) or HEIGHTxWIDTH (48x64), "
            f"each side a multiple of {PATCH} from {MIN_SIDE} to {MAX_SIDE}."
        )
    return sides[0], sides[-1]


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted keys, such as `align.steps`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping | ConfigDict):
            flat |= flatten(dict(value.items()), f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def as_flat(config: Config) -> dict[str, Any]:
    return flatten(dataclasses.asdict(config))


def from_dict(values: Mapping[str, Any], base: Config | None = None) -> Config:
    """`base`, or the defaults, with `values` (nested or dotted, typed or text) checked and put in."""
    config = base or Config()
    known = as_flat(config)
    for key, value in flatten(values).items():
        if key not in known:
            near = difflib.get_close_matches(key, known, n=1, cutoff=0.4)
            remedy = f"Did you mean config.{near[0]}?" if near else "docs/reference.md lists the settings."
            raise UserError(f"There is no setting config.{key}. {remedy}")
        config = _replace(config, key.split("."), key, value)
    if config.image_size != "auto":
        parse_size(config.image_size)
    return config


def _replace(section: Any, path: list[str], key: str, value: Any) -> Any:
    name, *rest = path
    if rest:
        return dataclasses.replace(section, **{name: _replace(getattr(section, name), rest, key, value)})
    return dataclasses.replace(section, **{name: _checked(section.__dataclass_fields__[name], key, value)})


def _checked(spec: dataclasses.Field, key: str, given: Any) -> Any:
    kind: Any = spec.type
    wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[kind]
    try:
        text = str(given)
        value = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise UserError(f"config.{key} is {given!r}. Give {wanted}.") from None
    if "range" in spec.metadata:
        low, high = spec.metadata["range"]
        if not (low <= value <= high and math.isfinite(value)):
            limits = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
            raise UserError(f"config.{key} is {given}. Give {wanted} {limits}.")
    if value not in spec.metadata.get("choices", [value]):
        raise UserError(f"config.{key} is {given!r}. Give one of {spec.metadata['choices']}.")
    return value
