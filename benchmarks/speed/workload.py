"""What is measured at one shape: the default plan for two full-sized domains, with untrained weights."""

import functools
import math
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree

from cdcgen_jax import config as configs
from cdcgen_jax import data, planning
from cdcgen_jax.pipeline import rehearsal, setup
from cdcgen_jax.run import files
from cdcgen_jax.run.folder import RunFolder
from cdcgen_jax.run.model_file import SavedModel, write_model
from cdcgen_jax.training import moments
from cdcgen_jax.training.stage import Examples, Stage, trained_weights

BUNDLED = {"source": "mnist_5k", "target": "uci_digits"}
PERTURBATION = 0.1


def perturbed(weights: PyTree, seed: int = 0) -> PyTree:
    """Couplings start as the identity, on which any two implementations agree."""
    rng = np.random.default_rng(seed)

    def moved(x: np.ndarray) -> np.ndarray:
        return x + rng.standard_normal(x.shape, np.float32) * PERTURBATION / math.sqrt(
            math.prod(x.shape[:-1])
        )

    return jax.tree.map(moved, weights)


def bundled_examples(role: str, shape: data.Shape, count: int) -> Examples:
    """Real digits at `shape`, repeated as often as it takes."""
    train, _ = data.open_source(BUNDLED[role], data.DataOptions()).load(shape)
    rows = np.resize(np.random.default_rng(0).permutation(len(train.images)), count)
    return Examples(np.asarray(train.images[rows]), train.labels[rows])


class Workload:
    def __init__(self, shape: data.Shape, settings: dict[str, str], scratch: Path) -> None:
        self.shape, self.scratch = shape, scratch
        self.source, self.target = (bundled_examples(role, shape, planning.FULL_COUNT) for role in BUNDLED)
        paths = {role: str(scratch / f"{role}.npz") for role in BUNDLED}
        for path, examples in zip(paths.values(), (self.source, self.target), strict=True):
            np.savez(path, images=examples.images, labels=examples.labels)
        domains = data.open_domains(*paths.values(), data.DataOptions(scratch / "data"))
        size = {"image_size": f"{shape[0]}x{shape[1]}", "channels": shape[2]}
        self._folder = RunFolder(scratch / "run")
        self.record = setup.decide_record(
            self._folder, configs.from_dict(settings | size | paths), domains, None
        )
        self.config, self.classes = self.record.config, len(self.record.class_names)

    @functools.cached_property
    def stages(self) -> dict[str, Stage]:
        stages = rehearsal.untrained_stages(self.config, self.classes, self.source, self.target)
        return {stage.name: stage for stage in stages}

    @functools.cached_property
    def weights(self) -> PyTree:
        """Those of a finished run, with a mixture as large as a trained one."""
        rng, weights = np.random.default_rng(0), {}
        for stage in self.stages.values():
            weights |= trained_weights(stage.start(rng))
        condition, dim = self.config.condition, math.prod(self.shape)
        latents = rng.standard_normal(
            (condition.components * moments.EXAMPLES_PER_COMPONENT, dim), np.float32
        )
        mixture = moments.fit_mixture(
            lambda _, most: latents[:most], self.classes, dim, condition.components, condition.rank, rng
        )
        return perturbed(weights) | {"mixture": mixture._asdict()}

    @functools.cached_property
    def run(self) -> Path:
        """A run folder that holds `weights`."""
        files.write_json(self._folder.record_file, self.record.to_json())
        write_model(self._folder.model_file, SavedModel(self.record, self.weights, 0, finished=True))
        return Path(self._folder.path)
