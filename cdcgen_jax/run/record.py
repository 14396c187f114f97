"""What a run is: its settings, classes and data. `run.json` holds it, and so does every saved model."""

import dataclasses
import importlib.metadata
import platform
from dataclasses import dataclass
from typing import Any

from etils import epath

from cdcgen_jax import config as configs
from cdcgen_jax.config import Config
from cdcgen_jax.errors import UserError
from cdcgen_jax.run import files

FREE_TO_CHANGE = ("source", "target", "checkpoint_seconds", "precision", "eval.")
"""Settings that may differ on resuming. The data is compared by content, not by path."""


@dataclass(frozen=True)
class DomainRecord:
    native_shape: tuple[int, int, int]
    count: int
    fingerprint: str


@dataclass(frozen=True)
class Record:
    requested: Config
    """The settings as given, with their "auto" values."""
    config: Config
    """The settings as planned."""
    class_names: tuple[str, ...]
    domains: dict[str, DomainRecord]
    init_from: str | None
    environment: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        return {"format_version": files.FORMAT_VERSION, **dataclasses.asdict(self)}


def parse_record(stored: dict[str, Any], path: epath.Path) -> Record:
    files.check_format(stored, path)
    return Record(
        requested=configs.from_dict(stored["requested"]),
        config=configs.from_dict(stored["config"]),
        class_names=tuple(stored["class_names"]),
        domains={
            name: DomainRecord(tuple(domain["native_shape"]), domain["count"], domain["fingerprint"])
            for name, domain in stored["domains"].items()
        },
        init_from=stored["init_from"],
        environment=stored["environment"],
    )


def versions() -> dict[str, str]:
    packages = ("cdcgen_jax", "jax", "jaxlib", "flax", "optax", "distrax", "orbax-checkpoint")
    found = {name: next(iter(importlib.metadata.distributions(name=name)), None) for name in packages}
    return {"python": platform.python_version()} | {name: d.version for name, d in found.items() if d}


def setting_differences(stored: Record, requested: Config) -> list[str]:
    """The settings in `requested` that are neither what the run asked for nor what it got."""
    asked, planned, now = (configs.as_flat(c) for c in (stored.requested, stored.config, requested))
    return [
        f"config.{key}: {planned[key]} in the run, {value} now"
        for key, value in now.items()
        if value not in (asked[key], planned[key]) and not key.startswith(FREE_TO_CHANGE)
    ]


def data_differences(stored: Record, domains: dict[str, DomainRecord]) -> list[str]:
    return [
        f"{name}: {was.count:,} images with fingerprint {was.fingerprint[:8]} in the run, "
        f"{domains[name].count:,} with {domains[name].fingerprint[:8]} now"
        for name, was in stored.domains.items()
        if was.fingerprint != domains[name].fingerprint
    ]


def refuse_differences(path: epath.Path, differences: list[str]) -> None:
    if differences:
        raise UserError(
            f"{path} holds a run that differs from this one:\n  " + "\n  ".join(differences) + "\n"
            f"Go back to what the run used, or choose a new --workdir (with --init_from={path} to start from "
            "its weights)."
        )
