"""`fit` and `load`."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from cdcgen_jax import config as configs
from cdcgen_jax import data, runtime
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
    from cdcgen_jax.pipeline import job, setup  # `load` should not wait for the training libraries.

    source = data.as_source(data.from_arrays(source_images, source_labels, class_names, "source_images"))
    target = data.from_arrays(
        target_images, target_labels, None if target_labels is None else class_names, "target_images"
    )
    domains = data.Domains(source, data.as_target(target, source.class_names), data.DataOptions())
    parent = None if init_from is None else os.fspath(init_from)
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder(scratch if workdir is None else workdir)
        job.train(folder, configs.from_dict(config or {}, setup.base_config(folder, parent)), domains, parent)
        return load(folder.path)


def load(path: PathLike) -> Model:
    """The model of a run folder or an export. A run that is still training gives its latest one."""
    runtime.cache_compilations()
    return Model(RunFolder(path).read_model())
