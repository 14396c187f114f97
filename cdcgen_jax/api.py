"""`fit` and `load`."""

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cdcgen_jax import config as configs
from cdcgen_jax import data, runtime
from cdcgen_jax.errors import UserError
from cdcgen_jax.inference.model import Model
from cdcgen_jax.run.folder import RunFolder

PathLike = str | os.PathLike[str]


def fit(
    source_images: ArrayLike,
    source_labels: ArrayLike,
    target_images: ArrayLike,
    *,
    workdir: PathLike | None = None,
    config: Mapping[str, Any] | None = None,
    class_names: Sequence[str] | None = None,
    target_labels: ArrayLike | None = None,
    init_from: PathLike | None = None,
) -> Model:
    """Trains CDCGen, or resumes the run in `workdir`, and returns the model.

    Labels are integers or text; with `class_names` they index those. `config` overrides settings, as in
    `{"seed": 1, "align.steps": 500}`. `target_labels` reach evaluation only. Without a `workdir`, nothing but
    the returned model is kept.
    """
    # `load` should not wait for the training libraries.
    from cdcgen_jax.evaluation import summary
    from cdcgen_jax.pipeline import job, setup

    source = data.as_source(data.from_arrays(source_images, source_labels, class_names, "source_images"))
    target = data.from_arrays(
        target_images, target_labels, None if target_labels is None else class_names, "target_images"
    )
    if class_names is not None:
        _check_indices(source_labels, class_names, source.class_names)
        _check_indices(target_labels, class_names, source.class_names)
    parent = None if init_from is None else os.fspath(init_from)
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(Path(scratch, "run") if workdir is None else workdir)
        options = data.DataOptions(Path(scratch, "cache") if workdir is None else None)
        domains = data.Domains(source, data.as_target(target, source.class_names), options)
        job.train(folder, configs.from_dict(config or {}, setup.base_config(folder, parent)), domains, parent)
        results = folder.read_eval() or {}
        if results["health"]["verdict"] in ("doubtful", "failed") or results["health"]["lacking_classes"]:
            logging.getLogger("cdcgen").warning("%s", summary.verdict_text(results["health"]))
        return load(folder.path)


def _check_indices(labels: ArrayLike | None, given: Sequence[str], trained: Sequence[str] | None) -> None:
    """The model takes an integer for an index, so in training it must have been that same index."""
    values = np.asarray(labels)
    if values.dtype.kind in "iuf" and not (
        len(given) == len(trained or ()) > values.max() and values.min() >= 0
    ):
        raise UserError(
            f"With {len(given)} class_names, integer labels must run from 0 to {len(given) - 1}, and the source "
            "must have each of them. Renumber the labels, or give each image's class name as its label."
        )


def load(path: PathLike) -> Model:
    """The model of a run folder or an export. A run that is still training gives its latest one."""
    runtime.cache_compilations()
    return Model(RunFolder(path).read_model())
