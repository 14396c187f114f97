"""Decides what run a command means: a new one, one to resume, or one that starts from another's weights."""

import dataclasses
import os
from typing import Any

import jax
from jaxtyping import PyTree

from cdcgen_jax import config as configs
from cdcgen_jax import planning
from cdcgen_jax.config import Config
from cdcgen_jax.data import BUILT_IN_NAMES, Domains
from cdcgen_jax.errors import UserError
from cdcgen_jax.run import files, record
from cdcgen_jax.run.checkpoints import Checkpoints
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.run.record import DomainRecord, Record
from cdcgen_jax.training import align

ARCHITECTURE = (
    "image_size",
    "channels",
    "flow.",
    "guide.enabled",
    "guide.width",
    "align.critic_width",
    "align.class_aware",
)
"""Settings that a run must share with the one whose weights it starts from."""
GUIDE_WEIGHTS = ("guide", "early_guide")


def base_config(folder: RunFolder, init_from: str | None) -> Config:
    """The settings that overrides apply to when no config is named: the run's own, if it exists."""
    if stored := folder.find_record():
        return stored.requested
    if init_from:
        return configs.from_dict({"align.enabled": True}, RunFolder(init_from).read_record().requested)
    return Config()


def with_absolute_paths(config: Config) -> Config:
    """So that the run finds its data again from any folder."""
    specs = {"source": config.source, "target": config.target}
    paths = {k: v for k, v in specs.items() if v and v not in BUILT_IN_NAMES and not v.startswith("tfds:")}
    return configs.from_dict(
        {key: os.path.abspath(os.path.expanduser(v)) for key, v in paths.items()}, config
    )


def check_settings(folder: RunFolder, requested: Config, init_from: str | None) -> None:
    """Refuses what can be refused before any data is read."""
    stored = folder.find_record()
    if stored:
        differences = record.setting_differences(stored, requested)
        if init_from and not stored.init_from:
            differences.append("--init_from: none in the run")
        record.refuse_differences(folder.path, differences)
        if (batch_size := stored.config.batch_size) % jax.device_count():
            raise UserError(
                f"This run's batch of {batch_size} does not divide among {jax.device_count()} devices. Resume "
                f"it on a number that divides {batch_size}, or start a new --workdir with --init_from."
            )
        return
    planning.check_batch_size(requested.batch_size)
    if not (requested.align.enabled or init_from):
        raise UserError(
            "config.align.enabled=false keeps another run's flows. Name that run with --init_from."
        )


def domain_records(domains: Domains) -> dict[str, DomainRecord]:
    return {
        name: DomainRecord(d.native_shape, d.train_count, d.fingerprint)
        for name, d in domains.by_name.items()
    }


def decide_record(folder: RunFolder, requested: Config, domains: Domains, init_from: str | None) -> Record:
    """The stored record with the settings that may change brought up to date, or that of a new run."""
    check_settings(folder, requested, init_from)
    requested, found = with_absolute_paths(requested), domain_records(domains)
    if stored := folder.find_record():
        record.refuse_differences(folder.path, record.data_differences(stored, found))
        free = {k: v for k, v in configs.as_flat(requested).items() if k.startswith(record.FREE_TO_CHANGE)}
        planned = free | {"eval.steps": requested.eval.steps or stored.config.eval.steps}
        return dataclasses.replace(
            stored,
            requested=configs.from_dict(free, stored.requested),
            config=configs.from_dict(planned, stored.config),
        )
    class_names = domains.source.class_names or ()
    if init_from:
        config = _plan_from(RunFolder(init_from), requested, domains, found)
    else:
        config = planning.plan(requested, domains.source, domains.target)
    environment = record.versions() | {"hardware": planning.hardware()}
    return Record(
        requested, config, class_names, found, init_from and str(files.as_path(init_from)), environment
    )


def _plan_from(
    parent: RunFolder, requested: Config, domains: Domains, found: dict[str, DomainRecord]
) -> Config:
    """A plan with the parent's architecture. On the same data its guide is kept, not trained again."""
    stored = parent.read_record()
    theirs, ours = configs.as_flat(stored.config), configs.as_flat(requested)
    shared: dict[str, Any] = {key: value for key, value in theirs.items() if key.startswith(ARCHITECTURE)}
    automatic = {key: value for key, value in shared.items() if str(ours[key]) in ("0", "auto")}
    config = planning.plan(configs.from_dict(automatic, requested), domains.source, domains.target)
    planned = configs.as_flat(config)
    differences = [f"config.{k}: {v} there, {planned[k]} here" for k, v in shared.items() if planned[k] != v]
    if stored.class_names != domains.source.class_names:
        differences.append("the source's classes")
    if differences:
        raise UserError(
            f"The weights in {parent.path} do not fit this run. These differ:\n  "
            + "\n  ".join(differences)
            + "\n"
            "Make them the same, or leave out --init_from."
        )
    weights = parent_weights(parent)
    if "F_s" not in weights:
        raise UserError(
            f"{parent.path} has not started to train its flows. Resume it, or leave out --init_from."
        )
    same_guide = (stored.config.augment, stored.requested.guide) == (requested.augment, requested.guide)
    keep_guide = same_guide and not record.data_differences(stored, found)
    return configs.from_dict({"guide.steps": 0} if keep_guide else {}, config)


def parent_weights(parent: RunFolder) -> PyTree:
    """The guide and the players of stage 1, as far as the run has trained them."""
    latest = Checkpoints(parent.checkpoints, read_only=True).latest() if parent.checkpoints.exists() else None
    if latest is None:
        raise UserError(f"{parent.path} has no checkpoint to start from. Check --init_from.")
    players = (latest.state or {}).get("players", {})
    under_way = {name: players[name]["params"] for name in align.PLAYERS if name in players}
    weights = latest.weights | under_way
    return {name: weights[name] for name in (*GUIDE_WEIGHTS, *align.PLAYERS) if name in weights}
